package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// adoptBatch is how many sessions are claimed at once. Nodes that take over
// from a dead one share its sessions batch by batch.
const adoptBatch = 256

// maxUnstarted is how many sessions of a shared store wait for the others to be claimed.
const maxUnstarted = 16 * adoptBatch

// serveWishes hands sessions to the nodes that ask for them.
func (m *Manager) serveWishes() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case clientID := <-m.opts.Store.Wanted():
			m.handOver(clientID)
		}
	}
}

func (m *Manager) handOver(clientID string) {
	a := m.lookup(clientID)
	if a == nil {
		m.releaseDamaged(clientID)
		return
	}
	a.do(func(now time.Time) {
		// A device that is being admitted here came first.
		if a.admission == nil {
			a.machine.Yield(now)
		}
	})
}

func (m *Manager) adoptVacated() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.opts.Store.Vacated():
		case <-m.unowned:
		}
		// A new term looks again by itself.
		if err := m.adoptUnowned(m.ctx); err != nil && m.lease.valid() && !m.isStopping() {
			m.opts.Logger.Error().Err(err).Msg("sessions without an owner could not be taken up")
			if m.pause(time.Second) {
				m.lookForUnowned()
			}
		}
	}
}

func (m *Manager) lookForUnowned() {
	signal(m.unowned)
}

// adoptUnowned claims all sessions before it starts any, so that each link
// knows of the others it has to wait for. In a cluster no node knows them all,
// and a large takeover is not held up for it.
func (m *Manager) adoptUnowned(ctx context.Context) error {
	var adopted []*actor
	defer func() {
		for _, a := range adopted {
			a.wake()
		}
	}()
	for more := true; more; {
		var batch []*actor
		var err error
		batch, more, err = m.adoptSome(ctx)
		if adopted = append(adopted, batch...); err != nil {
			return err
		}
		if more && m.lease.shared() && len(adopted) >= maxUnstarted {
			m.lookForUnowned()
			break
		}
	}
	return nil
}

func (m *Manager) adoptSome(ctx context.Context) (adopted []*actor, more bool, err error) {
	in := m.newInquiry()
	m.mu.Lock()
	m.adopting = in
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.adopting = nil
	}()
	if err := m.mayClaim(in); err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	ctx, cancel = in.term.bound(ctx)
	defer cancel()
	batch, err := m.opts.Store.AcquireUnclaimed(ctx, adoptBatch)
	if err != nil {
		return nil, false, fmt.Errorf("reading the stored sessions: %w", err)
	}
	// The rest of the batch is claimed too, whatever becomes of one session.
	for _, stored := range batch {
		if a, err := m.restore(stored, in, rules.Client{}); err == nil {
			adopted = append(adopted, a)
		}
	}
	return adopted, len(batch) == adoptBatch, nil
}

// acquire returns the actor of a client id, taking its session from the store
// or from another node. A new session is set up for newcomer. The caller must
// give the actor an event.
func (m *Manager) acquire(ctx context.Context, clientID string, newcomer rules.Client) (*actor, error) {
	for {
		in := m.newInquiry()
		m.mu.Lock()
		a, other := m.actors[clientID], m.claiming[clientID]
		if a == nil && other == nil {
			m.claiming[clientID] = in
		}
		m.mu.Unlock()
		if a != nil {
			return a, nil
		}
		if other == nil {
			if a, err := m.claim(ctx, clientID, in, newcomer); !errors.Is(err, errSpent) {
				return a, err
			}
			continue
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (m *Manager) claim(ctx context.Context, clientID string, in *inquiry, newcomer rules.Client) (*actor, error) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		close(in.done)
		delete(m.claiming, clientID)
	}()
	if err := m.mayClaim(in); err != nil {
		return nil, err
	}
	ctx, cancel := in.term.bound(ctx)
	defer cancel()
	stored, err := m.opts.Store.Acquire(ctx, clientID)
	if err != nil {
		return nil, err
	}
	return m.restore(stored, in, newcomer)
}

func (m *Manager) mayClaim(in *inquiry) error {
	switch {
	case m.isStopping():
		return errStopping
	case !in.term.valid():
		return store.ErrLeaseLost
	}
	return nil
}

func (m *Manager) isStopping() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.stopping
}
