package hold

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	statusPoll = 2 * time.Millisecond
	linkWait   = 2 * time.Second
)

// hubs are this node's shared links: one for each upstream that has or had one, and spare ones that
// were claimed from nodes that are gone. A spare one ends its session at the broker, and stays
// until no queue refers to its bodies.
type hubs struct {
	host *host
	// due asks for tend.
	due     wait.Signal
	workers sync.WaitGroup

	mu     sync.Mutex
	all    []*hub
	offers []offer
	closed bool
}

// offer is a stored link that this node has claimed.
type offer struct {
	claim  store.Claim
	term   *cluster.Term
	stored *sharedlink.Stored
}

func (hs *hubs) init(h *host) { hs.host, hs.due = h, wait.NewSignal() }

// of returns the hub for an upstream's sessions. A new one takes members at once, and connects later.
func (hs *hubs) of(name string) *hub {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return hs.serving(session.Upstream{Name: name})
}

func (hs *hubs) serving(up session.Upstream) *hub {
	for _, h := range hs.all {
		if h.name() == up.Name && !h.spare.Load() && h.life.Err() == nil {
			return h
		}
	}
	hs.due.Send()
	return hs.add(up)
}

func (hs *hubs) add(up session.Upstream) *hub {
	up, _ = FindUpstream(up, *hs.host.policy.upstreams.Load())
	h := newHub(hs.host, up)
	if hs.all = append(hs.all, h); !hs.closed {
		hs.workers.Go(h.deliver)
	}
	return h
}

// awaitLink gives a node that has just started the time to subscribe, before it takes a session from one that has.
func (hs *hubs) awaitLink(ctx context.Context, name string) {
	if !hs.host.policy.shares(name) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, linkWait)
	defer cancel()
	for h := hs.of(name); h.Status().State != link.Up && h.Status().OutageSince.IsZero() && wait.For(ctx, statusPoll); {
		continue
	}
}

func (hs *hubs) list() []*hub {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.all = slices.DeleteFunc(hs.all, func(h *hub) bool { return h.life.Err() != nil })
	return slices.Clone(hs.all)
}

// offer takes a stored link. One that cannot be read is kept claimed, so that it does not go from node to node.
func (hs *hubs) offer(link store.Session, term *cluster.Term) {
	stored, err := sharedlink.Decode(link.State)
	if err != nil {
		hs.host.Logger.Error().Err(err).Msg("a new shared link takes its place, and its messages stay on disk")
		return
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.offers = append(hs.offers, offer{link.Claim, term, stored})
	hs.due.Send()
}

func (hs *hubs) run() {
	for tick := time.Tick(time.Second); ; hs.tend() {
		select {
		case <-hs.host.life.Done():
			return
		case <-tick:
		case <-hs.due:
		}
	}
}

// tend gives each hub its place in the store, once the stored sessions have joined, and retires those that are of no more use.
func (hs *hubs) tend() {
	term := hs.host.node.Lease.Term()
	if !term.Settled() || !term.Valid() || !hs.takeOffers() {
		return
	}
	for _, h := range hs.list() {
		if h.Status().Run.Link == 0 {
			hs.create(h, term)
		}
		// Under the lock, no session is given the hub between the two steps.
		hs.mu.Lock()
		h.do(func(time.Time) {
			if h.machine.Retire() {
				h.spare.Store(true)
			}
		})
		hs.mu.Unlock()
	}
}

// takeOffers reports false once the node is stopping.
func (hs *hubs) takeOffers() bool {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.closed {
		return false
	}
	upstreams := *hs.host.policy.upstreams.Load()
	for _, up := range upstreams {
		if hs.host.policy.shares(up.Name) {
			hs.serving(up)
		}
	}
	// The link that stopped first has most of what the sessions have missed queued for it.
	slices.SortStableFunc(hs.offers, func(a, b offer) int { return a.stored.Alive().Compare(b.stored.Alive()) })
	for _, o := range hs.offers {
		if !o.term.Valid() {
			continue
		}
		var up session.Upstream
		up.Name, up.Addresses = o.stored.Upstream()
		up, _ = FindUpstream(up, upstreams)
		var h *hub
		if o.stored.Usable() {
			h = hs.serving(up)
		}
		if h == nil || h.Status().Run.Link != 0 {
			h = hs.add(up)
			h.spare.Store(true)
		}
		h.upstream.Store(&up)
		hs.activate(h, o)
	}
	hs.offers = nil
	return true
}

func (hs *hubs) create(h *hub, term *cluster.Term) {
	ctx, cancel := hs.host.node.Lease.StoreContext(0)
	defer cancel()
	link, err := hs.host.Store.Acquire(ctx, store.LinkPrefix+rand.Text())
	if err != nil {
		hs.host.Logger.Error().Err(err).Str("upstream", h.name()).Msg("a shared link cannot be stored, and tries again")
		return
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if !hs.closed {
		hs.activate(h, offer{link.Claim, term, new(sharedlink.Stored)})
	}
}

func (hs *hubs) activate(h *hub, o offer) {
	h.do(func(now time.Time) {
		h.claim, h.term = o.claim, o.term
		h.machine.Configure(h.settings())
		h.machine.SetStoreFull(hs.host.space.full.Load())
		h.machine.Activate(now, o.claim.Session, o.stored)
		if h.spare.Load() {
			h.machine.Retire()
		}
		h.storedBodies.Store(o.stored.LastBody())
		hs.workers.Go(h.sweep)
	})
}

// reconfigure follows a reload, which may have renamed an upstream.
func (hs *hubs) reconfigure() {
	for _, h := range hs.list() {
		up, _ := FindUpstream(*h.upstream.Load(), *hs.host.policy.upstreams.Load())
		h.upstream.Store(&up)
		h.reconfigure()
	}
	hs.due.Send()
}

func (hs *hubs) followSpace() {
	for _, h := range hs.list() {
		h.do(func(time.Time) { h.machine.SetStoreFull(hs.host.space.full.Load()) })
	}
}

// stop waits until the hubs have given the sessions their last mail, or until ctx ends.
func (hs *hubs) stop(ctx context.Context) {
	hs.mu.Lock()
	hs.closed = true
	hs.mu.Unlock()
	all := hs.list()
	for _, h := range all {
		h.do(h.machine.Stop)
	}
	for _, h := range all {
		for !h.Status().Closed && h.Status().Run.Link != 0 && !h.Finished() && wait.For(ctx, statusPoll) {
			continue
		}
		// One that has run out of time must acknowledge nothing that its sessions can no longer store.
		h.inspect(func() {
			closed := *h.Status()
			closed.Closed = true
			h.status.Store(&closed)
			h.finish(cluster.ErrStopping.Error())
		})
	}
}

// finish follows the end of the node's life.
func (hs *hubs) finish() {
	hs.mu.Lock()
	hs.closed = true
	hs.mu.Unlock()
	hs.workers.Wait()
}

// SharedLink describes an upstream's shared link to the operator.
type SharedLink struct {
	Upstream string
	*sharedlink.Status
	// Sessions counts its members, and Connections those to the broker.
	Sessions, Connections int
}

// LinkStatus returns its state.
func (l *SharedLink) LinkStatus() LinkStatus {
	return new(View{Summary: session.Summary{Link: l.State}}).LinkStatus()
}

// SharedLinks returns those that serve this node's sessions.
func (m *Manager) SharedLinks() (links []SharedLink) {
	for _, h := range m.host.hubs.list() {
		if !h.spare.Load() {
			h.inspect(func() { links = append(links, SharedLink{h.name(), h.Status(), h.machine.Members(), len(h.endpoints)}) })
		}
	}
	return links
}
