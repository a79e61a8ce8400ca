// Package hold runs held sessions: it gives each state machine of package session its sockets, its
// clock and its share of one group commit.
//
// An actor drives one session. The Admitter brings it clients and the Operator commands, a login
// reaches the broker for it, and the committer stores its changes. A group has what the sessions of
// one upstream share, and a hub drives their shared link, if they have one. Package cluster decides which sessions this node runs. The Manager only puts them together.
//
// An actor's lock comes before any other but the committer's fanOut, and no two actors' locks are held at once.
package hold

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/hold/letters"
	"github.com/mqttwall/mqttwall/internal/lastframes"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
)

// Options are what a Manager works with. It closes none of them.
type Options struct {
	Store  store.Store
	Sealer session.Sealer
	Gate   *gate.Gate
	Driver *wire.Driver
	Router *upstream.Router
	Audit  *audit.Log
	Logger zerolog.Logger
	// LastFrames is shared with the relayed clients.
	LastFrames *lastframes.Registry
	// Memory and Connections are the node's budgets.
	Memory      *budget.Memory
	Connections *budget.Connections
	Letters     *letters.Keeper
	// Distrusted, if set, reports whether the owner of a stored session has been
	// blocked or revoked while no node ran it.
	Distrusted func(rules.Client) bool
	// Methods returns the login methods in force.
	Methods func() *auth.Methods
}

// host is what all sessions of a node share.
type host struct {
	Options
	// life ends when Stop has given the sessions their time.
	life       context.Context //nolint:containedctx // it bounds all that happens in the background
	node       *cluster.Node[*actor]
	policy     policy
	groups     groups
	hubs       hubs
	sleepers   sleepers
	files      files
	identities identities
	reconnects reconnects
	committer  committer
	loader     loader
	space      space
}

// each runs f as an event of every session.
func (h *host) each(f func(a *actor)) {
	for _, a := range h.node.Sessions.All() {
		a.do(func(time.Time) { f(a) })
	}
}

// decode returns a cluster.DamagedError for whatever keeps a stored session from being read.
func (h *host) decode(stored store.Session) (*session.Machine, error) {
	machine, err := session.Decode(stored.ClientID, stored.State, h.Sealer, rand.Uint64())
	if err != nil {
		return nil, cluster.DamagedError{Cause: err, Claim: stored.Claim}
	}
	return machine, nil
}

// Manager runs this node's held sessions.
type Manager struct {
	Admitter
	Operator

	host       *host
	end        context.CancelFunc
	background sync.WaitGroup
}

// Start restores the stored sessions that no other node runs, and starts their links.
func Start(ctx context.Context, settings Settings, opts Options) (*Manager, error) {
	h := &host{Options: opts}
	m := &Manager{Admitter: Admitter{h}, Operator: Operator{h}, host: h}
	h.life, m.end = context.WithCancel(context.WithoutCancel(ctx))
	h.policy.router = opts.Router
	h.policy.update(settings)
	h.groups = groups{host: h, byName: map[string]*group{}}
	h.identities.sessions = map[session.Identity]int{}
	h.files, h.loader, h.space = files{h}, newLoader(h), space{host: h}

	h.hubs.init(h)
	var err error
	h.node, err = cluster.Join(ctx, h.life, cluster.Options[*actor]{
		Store: opts.Store, Build: h.builder(nil), Audit: opts.Audit, Logger: opts.Logger,
		TakeLink: h.hubs.offer, Settled: h.hubs.due.Send,
	})
	if err != nil {
		m.end()
		return nil, err
	}
	h.space.measure(false)
	h.committer.init(h)
	m.background.Go(h.committer.run)
	m.background.Go(h.keepBudgets)
	if err := h.node.Start(ctx); err != nil {
		m.leave()
		return nil, err
	}
	h.hubs.tend()
	m.background.Go(h.hubs.run)
	return m, nil
}

// Reload applies new settings to every session. The gate and the router have theirs already.
func (m *Manager) Reload(settings Settings) {
	m.host.policy.update(settings)
	for _, g := range m.host.groups.all() {
		g.reconfigure()
	}
	m.host.hubs.reconfigure()
	m.host.each((*actor).reconfigure)
}

// Stop closes devices and links in good order until ctx ends, and gives the sessions up.
func (m *Manager) Stop(ctx context.Context) {
	m.host.hubs.stop(ctx)
	m.host.node.StopSessions(ctx)
	m.leave()
}

func (m *Manager) leave() {
	m.end()
	m.background.Wait()
	m.host.hubs.finish()
	m.host.loader.close()
	m.host.node.Leave()
}

// Err returns why held sessions cannot be served at present, or nil.
func (m *Manager) Err() error {
	switch err := m.host.committer.failure.Load(); {
	case !m.host.node.Lease.Valid():
		return store.ErrLeaseLost
	case err != nil:
		return *err
	case m.host.space.diskFull.Load():
		return store.ErrFull
	case m.host.space.full.Load():
		return errAtLimit
	}
	return nil
}

var errAtLimit = errors.New("the store is full: its queues have reached max_total_bytes")

// QueuedBytes returns the size of all messages in this node's queues.
func (m *Manager) QueuedBytes() int64 { return m.host.space.queuedBytes.Load() }

// MostSessions returns how many sessions the identity has that has most on this node.
func (m *Manager) MostSessions() int { return m.host.identities.most() }

// Counts returns those of each upstream since the start.
func (m *Manager) Counts() map[string]*outbox.Counts {
	all := map[string]*outbox.Counts{}
	for _, g := range m.host.groups.all() {
		all[g.name] = g.copyCounts()
	}
	return all
}

// ObserveCommits has f told how long each commit took.
func (m *Manager) ObserveCommits(f func(time.Duration)) { m.host.committer.observe.Store(&f) }
