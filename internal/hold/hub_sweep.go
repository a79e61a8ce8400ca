package hold

import (
	"cmp"
	"math"
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/wait"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	// A sweep follows the last after sweepEvery, or after restFactor times as long as that took.
	sweepEvery = time.Second
	restFactor = 10
	// In a cluster, a retired link's position is kept for keepRetired, for sessions that have yet to be claimed.
	keepRetired = 10 * time.Minute
)

// sweep gives back the disk of the bodies that no queue refers to, and removes a retired link that has none left.
func (h *hub) sweep() {
	for rest := sweepEvery; wait.For(h.life, rest); {
		var bodyBytes int64
		var done bool
		h.inspect(func() {
			retired := h.machine.RetiredAt()
			bodyBytes = h.machine.BodyBytes()
			done = !retired.IsZero() && h.machine.Members() == 0 && h.committing == 0 && (!h.host.node.Lease.Shared() || time.Since(retired) > keepRetired)
		})
		if bodyBytes == 0 && !done {
			continue
		}
		began := time.Now()
		found, err := h.sweepOnce()
		if err == nil && done && !found {
			err = h.remove()
		}
		if err != nil && h.life.Err() == nil {
			h.host.Logger.Warn().Err(err).Str("upstream", h.name()).Msg("a shared link cannot give its disk back, and tries again")
		}
		rest = max(sweepEvery, restFactor*time.Since(began))
	}
}

// sweepOnce reports whether there were any bodies.
func (h *hub) sweepOnce() (found bool, err error) {
	last, firstKeys := h.storedBodies.Load(), map[store.SessionID]uint64{}
	firstKey := func(id store.SessionID) (uint64, error) {
		if _, read := firstKeys[id]; !read {
			rows, err := h.read(id, store.Range{Table: store.ToDevice, MaxEntries: 1, MaxBytes: 1})
			if err != nil {
				return 0, err
			}
			if firstKeys[id] = math.MaxUint64; len(rows) > 0 {
				firstKeys[id] = rows[0].Key
			}
		}
		return firstKeys[id], nil
	}
	for from := uint64(0); ; {
		page, err := h.read(h.claim.Session, sharedlink.HolderRows(from))
		if found = found || len(page) > 0; err != nil || len(page) == 0 || page[0].Key > last {
			return found, err
		}
		var swept sharedlink.Swept
		for _, holders := range page {
			if from = holders.Key + 1; holders.Key <= last && err == nil {
				err = swept.Sweep(holders, firstKey)
			}
		}
		if err = cmp.Or(err, h.forget(&swept)); err != nil {
			return found, err
		}
	}
}

func (h *hub) read(id store.SessionID, rows store.Range) ([]store.Entry, error) {
	ctx, cancel := h.host.node.Lease.StoreContext(rows.MaxBytes + h.host.policy.maxPacketSize())
	defer cancel()
	return h.host.Store.Read(ctx, id, rows)
}

func (h *hub) forget(swept *sharedlink.Swept) error {
	stored := make(chan struct{})
	h.do(func(time.Time) {
		h.machine.Forget(swept)
		h.waiters = append(h.waiters, stored)
	})
	select {
	case <-stored:
		return nil
	case <-h.life.Done():
		return h.life.Err()
	}
}

func (h *hub) remove() error {
	ctx, cancel := h.host.node.Lease.StoreContext(0)
	defer cancel()
	if _, err := h.host.Store.Commit(ctx, []store.Write{{Claim: h.claim, Remove: true}}); err != nil {
		return err
	}
	h.inspect(func() { h.finish("it is retired") })
	return nil
}
