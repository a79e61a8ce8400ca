package hold

import (
	"sync"
	"time"
)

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
