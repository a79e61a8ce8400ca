package hold

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
)

// group is the sessions of one upstream. After a restart of either end it keeps
// their links from publishing until the others have subscribed again, since a
// broker without a queue would lose what one of them sends to another.
type group struct {
	policy   *policy
	sessions atomic.Int64

	mu    sync.Mutex
	slots chan struct{}
	// lost are the links that are down, and whether each is waited for.
	lost    map[*actor]bool
	awaited int
	waiting map[*actor]struct{}
	timer   *time.Timer // runs while any is waiting
}

// groups has a group for each upstream.
type groups struct {
	policy *policy
	mu     sync.Mutex
	byName map[string]*group
}

func (gs *groups) of(upstream string) *group {
	if up := gs.policy.upstreamNamed(upstream); up != nil {
		upstream = up.Name()
	}
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if gs.byName[upstream] == nil {
		gs.byName[upstream] = &group{policy: gs.policy, lost: map[*actor]bool{}, waiting: map[*actor]struct{}{}}
	}
	return gs.byName[upstream]
}

// takeDialSlot waits until fewer than limit links are connecting; a limit of 0 means none.
func (g *group) takeDialSlot(ctx context.Context, limit int) (free func(), err error) {
	limit = cmp.Or(limit, math.MaxInt32)
	g.mu.Lock()
	if cap(g.slots) != limit {
		g.slots = make(chan struct{}, limit)
	}
	slots := g.slots
	g.mu.Unlock()
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-time.After(dialTimeout):
		return nil, errors.New("too many links are connecting")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// report takes a change of a link's state, and says whether it may proceed at once.
func (g *group) report(a *actor, state link.State, subscribed bool) (proceed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.waiting, a)
	if state != link.Restoring {
		g.forget(a)
	}
	switch {
	case state == link.Down:
		if g.lost[a] = subscribed; subscribed {
			g.awaited++
		}
	case state == link.Waiting && g.awaited > 0:
		g.waiting[a] = struct{}{}
		if g.timer == nil {
			g.startWaiting()
		}
	}
	if g.awaited == 0 || len(g.waiting) == 0 {
		g.stopWaiting()
	}
	return state == link.Waiting && g.awaited == 0
}

func (g *group) forget(a *actor) {
	if g.lost[a] {
		g.awaited--
	}
	delete(g.lost, a)
}

// startWaiting follows the first link that is back. The others need not sit out their back-off.
func (g *group) startWaiting() {
	tell(slices.Collect(maps.Keys(g.lost)), (*session.Machine).BrokerIsBack)
	var timer *time.Timer
	timer = time.AfterFunc(g.policy.settings.Load().ReplayWait, func() {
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
	tell(slices.Collect(maps.Keys(g.waiting)), (*session.Machine).Proceed)
	clear(g.waiting)
}

// tell gives sessions an event from a goroutine that holds no lock.
func tell(actors []*actor, event func(*session.Machine)) {
	if len(actors) == 0 {
		return
	}
	go func() {
		for _, a := range actors {
			a.do(func(time.Time) { event(a.machine) })
		}
	}()
}
