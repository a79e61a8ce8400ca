package hold

import (
	"math/rand/v2"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
)

// A session on a shared link sleeps while its device is away and it has nothing to do: its actor keeps
// only a session.Sleeper, and no timer. Any event wakes it, and it goes back to sleep afterwards.

// wakeEvery is how often the sleepers are searched for those whose deadline is near.
const wakeEvery = time.Minute

// sleepers is what the node's sleeping sessions share.
type sleepers struct {
	commons    session.Commons
	lastSearch time.Time
}

// sleep reports whether the session has gone to sleep.
func (a *actor) sleep() bool {
	if a.member == nil || a.visitors > 0 || a.queued || a.committing || len(a.endpoints) > 0 || a.cancelDial != nil ||
		a.account.filters > 0 || a.reconnectScheduled || a.wasShed {
		return false
	}
	if a.sleeper = a.machine.Sleep(&a.host.sleepers.commons); a.sleeper == nil {
		return false
	}
	a.wakeAt.Store(a.machine.Deadline().Add(-2 * wakeEvery).Unix())
	a.alarm.Clear()
	a.publisher.Leave()
	a.account.update(a.host.Memory, nil)
	a.running = nil
	return true
}

func (a *actor) wake(now time.Time) {
	a.run(a.sleeper.Wake(now, a.claim.ClientID, a.host.Sealer, a.hub, rand.Uint64()))
	a.sleeper, a.publisher.Window = nil, &a.group.window
	a.wakeAt.Store(0)
	a.configure()
	a.followSpace(0)
}

// wakeDue gives the sleepers whose deadline is near their timers back.
func (h *host) wakeDue() {
	if time.Since(h.sleepers.lastSearch) < wakeEvery {
		return
	}
	h.sleepers.lastSearch = time.Now()
	for _, a := range h.node.Sessions.All() {
		if at := a.wakeAt.Load(); at != 0 && at <= h.sleepers.lastSearch.Unix() {
			a.do(func(time.Time) {})
		}
	}
}

// summarise describes the session without waking it, and reports whether there is one.
func (a *actor) summarise(into *session.Summary) (exists bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.over:
		return false
	case a.sleeper != nil:
		*into = a.sleeper.Summary(a.claim.ClientID, a.hub.Status())
		return true
	}
	*into = a.machine.Summary()
	_, exists = a.machine.Owner()
	return exists
}

// visit keeps the session awake for a client until endVisit. It returns the turn, or nil if the actor has finished.
func (a *actor) visit() (turn chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sleeper != nil {
		a.doLocked(func(time.Time) { a.visitors++ })
	} else if !a.over {
		a.visitors++
	}
	if a.over {
		return nil
	}
	return a.turn
}

func (a *actor) endVisit() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.visitors--; a.member != nil {
		a.doLocked(func(time.Time) {})
	}
}
