package hold

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/flow"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
)

// group is what the sessions of one upstream share, with each other and with its relayed clients.
type group struct {
	name   string
	host   *host
	window flow.Window
	links  regathering
	room   room
	levels levels

	mu       sync.Mutex
	sessions int
	slots    chan struct{}
	counts   outbox.Counts
	// screeningEvictions counts the sessions that have lost their link to a login under a side id.
	screeningEvictions atomic.Int32
	// orphansLogged counts the sessions that were logged as having lost this upstream.
	orphansLogged int
}

// groups has a group for each upstream, and for each name that a session still has.
type groups struct {
	host   *host
	mu     sync.Mutex
	byName map[string]*group
}

func (gs *groups) of(upstream string) *group {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.byName[upstream]
	if g == nil {
		g = &group{name: upstream, host: gs.host}
		g.links.init(&gs.host.policy)
		g.room.init(g)
		g.reconfigure()
		gs.byName[upstream] = g
	}
	return g
}

func (gs *groups) all() (all []*group) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for _, g := range gs.byName {
		all = append(all, g)
	}
	return all
}

func (g *group) reconfigure() {
	limits := g.host.policy.limitsOf(g.name)
	g.window.Configure(limits.PublishWindow, limits.ReplayRate)
	g.levels.forget()
}

func (g *group) addCounts(counts *outbox.Counts) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.counts.Add(counts)
}

func (g *group) copyCounts() *outbox.Counts {
	g.mu.Lock()
	defer g.mu.Unlock()
	counts := new(outbox.Counts)
	counts.Add(&g.counts)
	return counts
}

// screeningEvicts reports whether so many sessions have found that the others need not.
func (g *group) screeningEvicts() bool {
	const enough = 3
	return g.screeningEvictions.Load() >= enough
}

// reserve counts a session before it exists, and reports whether max_links leaves room for it.
func (g *group) reserve() bool {
	limit, shares := g.host.policy.limitsOf(g.name).MaxLinks, g.host.policy.shares(g.name)
	g.mu.Lock()
	defer g.mu.Unlock()
	if limit > 0 && g.sessions >= limit && !shares {
		return false
	}
	g.sessions++
	return true
}

// hasLinksToSpare keeps half of max_links from clients that can do without being held.
func (g *group) hasLinksToSpare() bool {
	limit := g.host.policy.limitsOf(g.name).MaxLinks
	g.mu.Lock()
	defer g.mu.Unlock()
	return limit == 0 || g.sessions < limit/2
}

func (g *group) count(sessions int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sessions += sessions
}

// takeDialSlot waits until fewer than limit connections are being opened; 0 means no limit. It
// returns nil if that takes too long.
func (g *group) takeDialSlot(ctx context.Context, limit int) (free func()) {
	limit = cmp.Or(limit, math.MaxInt32)
	g.mu.Lock()
	if cap(g.slots) != limit {
		g.slots = make(chan struct{}, limit)
	}
	slots := g.slots
	g.mu.Unlock()
	select {
	case slots <- struct{}{}:
		return sync.OnceFunc(func() { <-slots })
	case <-time.After(dialTimeout):
	case <-ctx.Done():
	}
	return nil
}

// logOrphan names a session whose upstream is gone, unless many have been named already.
func (g *group) logOrphan(clientID string) {
	const maxNamed = 20
	g.mu.Lock()
	g.orphansLogged++
	n := g.orphansLogged
	g.mu.Unlock()
	switch event := g.host.Logger.Warn; {
	case n <= maxNamed:
		event().Str("client_id", clientID).Str("upstream", g.name).
			Msg("a held session's upstream is not in the config; the session waits until that is back, or until it is moved or purged")
	case n == maxNamed+1:
		event().Str("upstream", g.name).Msg("more held sessions have lost this upstream; \"mqttwall sessions list\" shows them all")
	}
}
