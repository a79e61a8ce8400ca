package hold

import (
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/rules"
)

// never is the zero time.
var never time.Time

// Take implements session.Host.
func (a *actor) Take(replay bool) bool { return a.publisher.Take(replay) }

// MayPublish implements session.Host.
func (a *actor) MayPublish(owner rules.Client, m rules.Message) bool {
	return a.host.Gate.NewLink(owner).MayPublish(m) == gate.Allow
}

// windowHasRoom lets the link use the room that it has waited for.
func (a *actor) windowHasRoom() {
	a.do(func(now time.Time) {
		a.machine.Advance(now)
		a.publisher.Woken()
	})
}

// reconnects spreads the disconnecting of devices after an outage over time.
type reconnects struct {
	mu   sync.Mutex
	last time.Time
}

// wait returns how long the next device has to.
func (r *reconnects) wait(perSecond int) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last = r.last.Add(time.Second / time.Duration(max(1, perSecond))); time.Until(r.last) < 0 {
		r.last = time.Now()
	}
	return time.Until(r.last)
}

func (a *actor) scheduleReconnect() {
	if a.reconnectScheduled || !a.machine.ReconnectDue() {
		return
	}
	a.reconnectScheduled = true
	time.AfterFunc(a.host.reconnects.wait(a.host.policy.settings.Load().ReconnectsPerSecond), func() {
		a.do(func(now time.Time) {
			a.reconnectScheduled = false
			a.machine.Reconnect(now)
		})
	})
}
