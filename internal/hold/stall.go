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
// commitBegan is 0 unless a commit is under way.
func (s *socketSet) excuseStall(now time.Time, commitBegan wire.Instant) {
	instant := wire.Now()
	if s.deadline == 0 || instant.Add(time.Millisecond) < s.deadline {
		return
	}
	if s.deadline.Overslept(instant) || commitBegan != 0 && commitBegan.Overslept(instant) {
		s.excuseAll(now)
		return
	}
	for _, e := range s.endpoints {
		// A device's keep-alive is suspended while its session does not want it read.
		if e.awaitsTest || (!e.paused || e.from == validate.FromBroker) && e.conn.Unread() {
			e.owner.events().Heard(e.id, now.Add(recheck))
		}
	}
}

func (s *socketSet) excuseAll(now time.Time) {
	for _, e := range s.endpoints {
		e.owner.events().Heard(e.id, now.Add(wire.StallGrace))
	}
}
