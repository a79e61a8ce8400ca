package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/validate"
)

// recheck is how soon a connection that had something unread is judged again.
const recheck = 100 * time.Millisecond

// excuseStall keeps a deadline that has come from being held against a device or a broker, if the
// delay is mqttwall's own: it was not running, has not read their socket, or waits for its store.
func (a *actor) excuseStall(now time.Time) {
	instant := wire.Now()
	if a.deadline == 0 || instant.Add(time.Millisecond) < a.deadline {
		return
	}
	if a.deadline.Overslept(instant) || a.committing && a.commitBegan.Overslept(instant) {
		a.excuseAll(now)
		return
	}
	for _, e := range a.endpoints {
		// A device's keep-alive is suspended while its session does not want it read.
		if e.awaitsTest || (!e.paused || e.from == validate.FromBroker) && e.conn.Unread() {
			a.machine.Heard(e.id, now.Add(recheck))
		}
	}
}

func (a *actor) excuseAll(now time.Time) {
	for _, e := range a.endpoints {
		a.machine.Heard(e.id, now.Add(wire.StallGrace))
	}
}
