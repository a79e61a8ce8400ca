package hold

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
)

// inquiry is a request for claims, from the call of the store until their actors
// are registered. A device's request and the takeover of a node's sessions can
// be given the same claim, and the slower answer is then out of date.
type inquiry struct {
	term *term
	// spent are the claims whose actors have ended meanwhile. The manager's lock guards it.
	spent []store.Claim
	done  chan struct{}
}

var errSpent = errors.New("the claim was used up while it was being read")

func (m *Manager) newInquiry() *inquiry {
	return &inquiry{term: m.lease.term.Load(), done: make(chan struct{})}
}

// restore gives a claimed session an actor, unless it has one. The actor does nothing until its first event.
func (m *Manager) restore(stored store.Session, in *inquiry, newcomer rules.Client) (*actor, error) {
	machine, err := m.decode(stored)
	if err != nil {
		m.setAside(stored, err)
		return nil, err
	}
	owner, exists := machine.Owner()
	if !exists {
		owner = newcomer
	}
	a := newActor(m, stored, machine, in.term, owner)
	for {
		known, err := a.enlist(in, owner)
		if err != nil || !supersedes(a.claim, known.claim) {
			return known, err
		}
		// The store has let go of the older claim, and its actor is about to hear so.
		select {
		case <-known.done:
		case <-in.term.ctx.Done():
			return nil, store.ErrLeaseLost
		}
	}
}

func supersedes(newer, older store.Claim) bool {
	return newer.Session > older.Session || newer.Session == older.Session && newer.Epoch > older.Epoch
}

// enlist returns the actor that runs a's client id, and restarts a's machine if that is a.
func (a *actor) enlist(in *inquiry, owner rules.Client) (known *actor, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known, err = a.m.register(a, in); known != a {
		return known, err
	}
	// Otherwise one session could end each node in turn that takes it over.
	defer a.contain()
	a.machine.SetStoreFull(a.m.storeFull.Load())
	a.machine.Configure(a.m.settingsFor(owner))
	a.machine.Restart(time.Now())
	a.recheckOwner()
	a.recountBytes()
	a.reportLink()
	return a, nil
}

func (m *Manager) register(a *actor, in *inquiry) (*actor, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch known := m.actors[a.clientID]; {
	case m.stopping:
		return nil, errStopping
	case !a.term.valid():
		return nil, store.ErrLeaseLost
	case known != nil:
		return known, nil
	case slices.Contains(in.spent, a.claim):
		return nil, errSpent
	}
	m.actors[a.clientID] = a
	delete(m.damaged, a.clientID)
	a.group.sessions.Add(1)
	return a, nil
}

// unregister lets the next CONNECT for a's client id start afresh.
func (m *Manager) unregister(a *actor) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.actors, a.clientID)
	for _, in := range [...]*inquiry{m.claiming[a.clientID], m.adopting} {
		if in != nil {
			in.spent = append(in.spent, a.claim)
		}
	}
	a.group.sessions.Add(-1)
	close(a.done)
}

// decode returns a damagedError for whatever keeps a stored session from being read.
func (m *Manager) decode(stored store.Session) (*session.Session, error) {
	machine, err := session.Decode(stored.ClientID, stored.State, m.opts.Sealer, rand.Uint64())
	if err != nil {
		return nil, damagedError{err, stored.Claim}
	}
	return machine, nil
}
