package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/hold/wait"
	"github.com/mqttwall/mqttwall/internal/store"
)

// maxLoads is how many reads of the store may be under way at once.
const maxLoads = 16

// loader reads the sessions' queues.
type loader struct {
	host  *host
	slots chan struct{}
}

func newLoader(h *host) loader { return loader{host: h, slots: make(chan struct{}, maxLoads)} }

// load tries until it can give the rows to the session, or that has finished.
func (l *loader) load(a *actor, rows store.Range) {
	for failed := false; !a.Finished(); failed = true {
		entries, err := l.read(a.claim.Session, rows)
		if err == nil {
			a.do(func(time.Time) { a.machine.Loaded(rows.Table, entries) })
			return
		}
		if !failed && a.claim.Term.Valid() {
			l.host.Logger.Error().Err(err).Str("client_id", a.claim.ClientID).Msg("a queue cannot be read; its session waits")
		}
		if !wait.For(l.host.life, cluster.StoreRetry) {
			return
		}
	}
}

func (l *loader) read(id store.SessionID, rows store.Range) ([]store.Entry, error) {
	h := l.host
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-h.life.Done():
		return nil, h.life.Err()
	}
	// The last row may be of any size.
	ctx, cancel := h.node.Lease.StoreContext(rows.MaxBytes + h.policy.maxPacketSize())
	defer cancel()
	return h.Store.Read(ctx, id, rows)
}

// close waits for the reads under way, and lets no more begin.
func (l *loader) close() {
	for range maxLoads {
		l.slots <- struct{}{}
	}
}
