package hold

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// adoptBatch is how many sessions are claimed at once. Nodes that take over
// from a dead one share its sessions batch by batch.
const adoptBatch = 256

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
	if a := m.lookup(clientID); a != nil {
		a.do(func(now time.Time) {
			// A device that is being admitted here came first.
			if a.admission == nil {
				a.machine.Yield(now)
			}
		})
	}
}

func (m *Manager) adoptVacated() {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.opts.Store.Vacated():
		case <-m.unowned:
		}
		if !m.lease.valid() {
			continue
		}
		if err := m.adoptUnowned(m.ctx); err != nil && m.ctx.Err() == nil && !errors.Is(err, errStopping) {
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
// knows of the others it has to wait for.
func (m *Manager) adoptUnowned(ctx context.Context) error {
	var adopted []*actor
	defer func() {
		for _, a := range adopted {
			a.do(func(time.Time) {})
		}
	}()
	var damage error
	for !m.isStopping() {
		term := m.lease.term.Load()
		bounded, cancel := context.WithTimeout(ctx, storeTimeout)
		batch, err := m.opts.Store.AcquireUnowned(bounded, adoptBatch)
		cancel()
		if err != nil {
			return fmt.Errorf("reading the stored sessions: %w", err)
		}
		for _, stored := range batch {
			if a, err := m.restore(stored, term, rules.Client{}); err == nil {
				adopted = append(adopted, a)
			} else if damage == nil {
				damage = err
			}
		}
		if len(batch) < adoptBatch {
			break
		}
	}
	return damage
}

// restore gives a claimed session an actor, unless it has one. The actor does nothing until its first event.
func (m *Manager) restore(stored store.Session, term uint64, newcomer rules.Client) (*actor, error) {
	machine, err := session.Decode(stored.ClientID, stored.State, m.opts.Sealer, rand.Uint64())
	if err != nil {
		return nil, err
	}
	owner, exists := machine.Owner()
	if !exists {
		owner = newcomer
	}
	a := newActor(m, stored, machine, term, owner)
	a.mu.Lock()
	defer a.mu.Unlock()
	if known, err := m.register(a); known != a {
		return known, err
	}
	machine.SetStoreFull(m.storeFull.Load())
	machine.Configure(m.settingsFor(owner))
	machine.Restart(time.Now())
	a.recheckOwner()
	a.recountBytes()
	a.reportLink()
	return a, nil
}

// register returns the actor that runs a's client id from now on.
func (m *Manager) register(a *actor) (*actor, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch known := m.actors[a.clientID]; {
	case m.stopping:
		return nil, errStopping
	case a.term != m.lease.term.Load():
		return nil, store.ErrLeaseLost
	case known != nil:
		return known, nil
	}
	m.actors[a.clientID] = a
	a.group.sessions.Add(1)
	return a, nil
}

// acquire returns the actor of a client id, taking its session from the store
// or from another node. A new session is set up for newcomer.
func (m *Manager) acquire(ctx context.Context, clientID string, newcomer rules.Client) (*actor, error) {
	for {
		m.mu.Lock()
		a, other := m.actors[clientID], m.claiming[clientID]
		if a == nil && other == nil {
			m.claiming[clientID] = make(chan struct{})
		}
		m.mu.Unlock()
		if a != nil {
			return a, nil
		}
		if other == nil {
			return m.claim(ctx, clientID, newcomer)
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (m *Manager) claim(ctx context.Context, clientID string, newcomer rules.Client) (*actor, error) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		close(m.claiming[clientID])
		delete(m.claiming, clientID)
	}()
	term := m.lease.term.Load()
	if m.isStopping() {
		return nil, errStopping
	}
	if !m.lease.valid() {
		return nil, store.ErrLeaseLost
	}
	stored, err := m.opts.Store.Acquire(ctx, clientID)
	if err != nil {
		return nil, err
	}
	return m.restore(stored, term, newcomer)
}

// unregister lets the next CONNECT for a's client id start afresh.
func (m *Manager) unregister(a *actor) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.actors, a.clientID)
	a.group.sessions.Add(-1)
	close(a.done)
}

func (m *Manager) isStopping() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.stopping
}
