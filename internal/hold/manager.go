// Package hold runs held sessions: it gives each state machine of package
// session its sockets, its clock and its share of one group commit.
//
// Locks are taken in this order: an actor's, then the manager's, the committer's
// or a regroup's. No two actors' locks are held at once.
package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
)

// Options are what a Manager works with. It closes none of them.
type Options struct {
	Config *config.Config
	Store  store.Store
	Sealer session.Sealer
	Gate   *gate.Gate
	Driver *wire.Driver
	Router *upstream.Router
	Audit  *audit.Log
	Logger zerolog.Logger
	// Distrusted, if set, reports whether the owner of a stored session has been
	// blocked or revoked while no node ran it.
	Distrusted func(rules.Client) bool
}

// Manager runs this node's held sessions.
type Manager struct {
	opts      Options
	config    atomic.Pointer[config.Config]
	committer committer
	lease     lease
	releases  releases
	loads     chan struct{}
	unowned   chan struct{} // asks for a look at the sessions without an owner
	storeFull atomic.Bool
	resent    atomic.Uint64
	// queuedBytes is counted here, as a store gives its room back late.
	queuedBytes atomic.Int64

	// ctx ends when Stop has given the sessions their time.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu       sync.RWMutex
	actors   map[string]*actor
	claiming map[string]*inquiry // client ids that are being acquired
	adopting *inquiry
	damaged  map[string]damagedError
	groups   map[string]*group // by upstream name
	stopping bool
}

var errStopping = errors.New("mqttwall is stopping")

// Start restores the stored sessions that no other node runs, and starts their links.
func Start(ctx context.Context, opts Options) (*Manager, error) {
	m := &Manager{
		opts: opts, actors: map[string]*actor{}, claiming: map[string]*inquiry{},
		damaged: map[string]damagedError{}, groups: map[string]*group{},
		loads: make(chan struct{}, maxLoads), unowned: make(chan struct{}, 1), releases: releases{wake: make(chan struct{}, 1)},
	}
	m.config.Store(opts.Config)
	m.ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	m.committer.init(m)
	if err := m.beginTerm(ctx); err != nil {
		m.cancel()
		return nil, fmt.Errorf("joining the store: %w", err)
	}
	m.checkSpace()
	m.workers.Go(m.committer.run)
	m.workers.Go(m.keepLease)
	m.workers.Go(m.releaseSessions)
	if m.lease.shared() {
		// A node must be able to join its cluster whatever one session or one call of the store does.
		m.lookForUnowned()
	} else if err := cmp.Or(m.adoptUnowned(ctx), m.firstDamage()); err != nil {
		m.dropAll("mqttwall could not start")
		m.finishStop()
		return nil, err
	}
	m.workers.Go(m.serveWishes)
	m.workers.Go(m.adoptVacated)
	return m, nil
}

// Reload applies a new configuration to every session. The gate and the router have it already.
func (m *Manager) Reload(cfg *config.Config) {
	m.config.Store(cfg)
	m.each(func(a *actor, _ time.Time) { a.reconfigure() })
}

// Err returns why held sessions cannot be served at present, or nil.
func (m *Manager) Err() error {
	switch err := m.committer.failure.Load(); {
	case !m.lease.valid():
		return store.ErrLeaseLost
	case err != nil:
		return *err
	case m.storeFull.Load():
		return store.ErrFull
	}
	return nil
}

func (m *Manager) lookup(clientID string) *actor {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.actors[clientID]
}

func (m *Manager) snapshot() []*actor {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.actors))
}

// each runs f as an event of every session.
func (m *Manager) each(f func(a *actor, now time.Time)) {
	for _, a := range m.snapshot() {
		a.do(func(now time.Time) { f(a, now) })
	}
}

// dropAll forgets every session and closes its sockets, storing nothing more.
func (m *Manager) dropAll(why string) {
	for _, a := range m.snapshot() {
		a.mu.Lock()
		a.drop(why)
		a.mu.Unlock()
	}
}

// pause waits for d, and reports whether the manager still runs.
func (m *Manager) pause(d time.Duration) bool {
	return sleep(m.ctx, d)
}

// storeContext bounds one call of the store on behalf of this term's claims.
// One that moves many bytes gets more time, or it would fail at every attempt.
func (m *Manager) storeContext(bytes int) (context.Context, context.CancelFunc) {
	return context.WithTimeout(m.lease.term.Load().ctx, storeTimeout+time.Duration(bytes/slowestStore)*time.Second)
}

// sleep waits for d, and reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// signal wakes the one goroutine that waits on ch, which has room for one signal.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
