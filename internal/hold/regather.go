package hold

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
)

// lostTogether is within how long links must all be lost for that to count as the upstream's outage.
const lostTogether = 2 * time.Second

// regathering follows the links of one upstream. After a restart of either end it keeps
// them from publishing until the others have subscribed again, since a broker
// without a queue would lose what one of them sends to another.
type regathering struct {
	policy *policy

	mu sync.Mutex
	// up counts the links that are connected. lastLost are those that were lost since lostSince.
	up        int
	lastLost  []*actor
	lostSince time.Time
	// lost are the links that are down, and whether each is waited for.
	lost    map[*actor]bool
	awaited int
	waiting map[*actor]struct{}
	timer   *time.Timer // runs while any is waiting
}

func (g *regathering) init(p *policy) {
	g.policy, g.lost, g.waiting = p, map[*actor]bool{}, map[*actor]struct{}{}
}

func (g *regathering) connected() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.up
}

// count notices a restart of the broker that is over before any link has dialled.
func (g *regathering) count(a *actor, from, to link.State) {
	switch {
	case from.Connected() == to.Connected():
	case to.Connected():
		g.up, g.lastLost = g.up+1, nil
	default:
		if g.up--; time.Since(g.lostSince) > lostTogether {
			g.lastLost, g.lostSince = nil, time.Now()
		}
		if to == link.Down {
			g.lastLost = append(g.lastLost, a)
		}
		if g.up == 0 && len(g.lastLost) > 1 {
			tell(g.lastLost, (*session.Machine).UpstreamWasLost)
			g.lastLost = nil
		}
	}
}

// report takes a change of a link's state, and says whether it may proceed at once.
func (g *regathering) report(a *actor, from, state link.State, subscribed bool) (proceed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count(a, from, state)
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

func (g *regathering) forget(a *actor) {
	if g.lost[a] {
		g.awaited--
	}
	delete(g.lost, a)
}

// startWaiting follows the first link that is back. The others need not sit out their back-off.
func (g *regathering) startWaiting() {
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

func (g *regathering) stopWaiting() {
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
