package hold

import (
	"cmp"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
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
	last, sweep := h.storedBodies.Load(), sharedlink.Sweep{Read: h.read}
	for from := uint64(0); ; {
		page, err := h.read(h.claim.Session, sharedlink.HolderRows(from))
		if found = found || len(page) > 0; err == nil && !found {
			h.do(func(time.Time) { h.machine.FoundNoBodies(last) })
		}
		if err != nil || len(page) == 0 || page[0].Key > last {
			return found, err
		}
		for _, holders := range page {
			if from = holders.Key + 1; holders.Key <= last && err == nil {
				err = sweep.Examine(holders)
			}
		}
		if err = cmp.Or(err, h.forget(&sweep)); err != nil {
			return found, err
		}
	}
}

func (h *hub) read(id store.SessionID, rows store.Range) ([]store.Entry, error) {
	ctx, cancel := h.host.node.Lease.StoreContext(rows.MaxBytes + h.host.policy.maxPacketSize())
	defer cancel()
	return h.host.Store.Read(ctx, id, rows)
}

// forget does not go through the committer, where it would wait behind messages that a full disk has refused.
func (h *hub) forget(sweep *sharedlink.Sweep) error {
	if len(sweep.Changes) == 0 {
		return nil
	}
	ctx, cancel := h.host.node.Lease.StoreContext(0)
	defer cancel()
	if _, err := h.host.Store.Commit(ctx, []store.Write{{Claim: h.claim, Changes: sweep.Changes}}); err != nil {
		return err
	}
	h.do(func(time.Time) { h.machine.Freed(sweep.Freed) })
	sweep.Changes, sweep.Freed = nil, 0
	return nil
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
