package hold

import (
	"sync"

	"github.com/mqttwall/mqttwall/internal/store"
)

// releases are the finished actors whose sessions stay in the store. Each stays
// registered until its claim is given up, so that nobody here runs it under that claim.
type releases struct {
	wake chan struct{}

	mu     sync.Mutex
	actors []*actor
}

func (r *releases) add(actors ...*actor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.actors = append(r.actors, actors...)
	signal(r.wake)
}

func (r *releases) take() []*actor {
	r.mu.Lock()
	defer r.mu.Unlock()
	actors := r.actors
	r.actors = nil
	return actors
}

func (m *Manager) releaseSessions() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.releases.wake:
		}
		actors := m.releases.take()
		if err := m.release(actors); err != nil {
			m.releases.add(actors...)
			m.pause(storeRetry)
			continue
		}
		for _, a := range actors {
			m.unregister(a)
		}
	}
}

func (m *Manager) release(actors []*actor) error {
	var claims []store.Claim
	for _, a := range actors {
		if a.term.valid() {
			claims = append(claims, a.claim)
		}
	}
	if len(claims) == 0 {
		return nil
	}
	ctx, cancel := m.storeContext(0)
	defer cancel()
	return m.opts.Store.Unclaim(ctx, claims)
}
