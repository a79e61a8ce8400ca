package hold

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
)

// group is the sessions of one upstream. After a restart of either end it keeps
// their links from publishing until the others have subscribed again, since a
// broker without a queue would lose what one of them sends to another.
type group struct {
	m        *Manager
	sessions atomic.Int64

	mu    sync.Mutex
	slots chan struct{}
	// lost are the links that are down, and whether each is waited for.
	lost    map[*actor]bool
	awaited int
	waiting map[*actor]struct{}
	timer   *time.Timer // runs while any is waiting
}

func (m *Manager) groupOf(upstream string) *group {
	if up := m.upstreamNamed(upstream); up != nil {
		upstream = up.Name()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.groups[upstream] == nil {
		m.groups[upstream] = &group{m: m, lost: map[*actor]bool{}, waiting: map[*actor]struct{}{}}
	}
	return m.groups[upstream]
}

// dialSlots returns the semaphore for dials; a limit of 0 means none.
func (g *group) dialSlots(limit int) chan struct{} {
	if limit == 0 {
		limit = math.MaxInt32
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if cap(g.slots) != limit {
		g.slots = make(chan struct{}, limit)
	}
	return g.slots
}

// report takes a change of a link's state, and says whether it may proceed at once.
func (g *group) report(a *actor, state session.LinkState, subscribed bool) (proceed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.waiting, a)
	if state != session.LinkRestoring {
		g.forget(a)
	}
	switch {
	case state == session.LinkDown:
		if g.lost[a] = subscribed; subscribed {
			g.awaited++
		}
	case state == session.LinkWaiting && g.awaited > 0:
		g.waiting[a] = struct{}{}
		if g.timer == nil {
			g.startWaiting()
		}
	}
	if g.awaited == 0 || len(g.waiting) == 0 {
		g.stopWaiting()
	}
	return state == session.LinkWaiting && g.awaited == 0
}

func (g *group) forget(a *actor) {
	if g.lost[a] {
		g.awaited--
	}
	delete(g.lost, a)
}

// startWaiting follows the first link that is back. The others need not sit out their back-off.
func (g *group) startWaiting() {
	tell(slices.Collect(maps.Keys(g.lost)), (*session.Session).BrokerIsBack)
	var timer *time.Timer
	timer = time.AfterFunc(g.m.config.Load().Sessions.ReplayWait.Std(), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.timer != timer {
			return
		}
		for a := range g.lost {
			g.lost[a] = false
		}
		g.awaited = 0
		g.stopWaiting()
	})
	g.timer = timer
}

func (g *group) stopWaiting() {
	if g.timer == nil {
		return
	}
	g.timer.Stop()
	g.timer = nil
	tell(slices.Collect(maps.Keys(g.waiting)), (*session.Session).Proceed)
	clear(g.waiting)
}

// tell gives sessions an event from a goroutine that holds no lock.
func tell(actors []*actor, event func(*session.Session)) {
	if len(actors) == 0 {
		return
	}
	go func() {
		for _, a := range actors {
			a.do(func(time.Time) { event(a.machine) })
		}
	}()
}
