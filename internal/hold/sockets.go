package hold

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// owner is an actor or a hub, as its endpoints see it. All but do, inspect and mutex need its lock.
type owner interface {
	do(event func(now time.Time)) (ran bool)
	inspect(f func()) (ran bool)
	mutex() *sync.Mutex
	sockets() *socketSet
	events() connEvents
	upstreamGroup() *group
	// makeRoomKnown comes before a frame is given to events.
	makeRoomKnown(*validate.Frame)
}

// connEvents is the state machine behind some sockets: a session.Machine or a sharedlink.Hub.
type connEvents interface {
	Wants(outbox.ConnID) bool
	Receive(now time.Time, conn outbox.ConnID, f *validate.Frame)
	Discard(now time.Time, conn outbox.ConnID, qos packet.QoS, id packet.ID)
	Heard(outbox.ConnID, time.Time)
	Congested(conn outbox.ConnID, congested bool)
	Closed(now time.Time, conn outbox.ConnID)
	Abort(now time.Time, conn outbox.ConnID, code packet.Code, why string)
}

// socketSet is an owner's sockets and its clock.
type socketSet struct {
	endpoints []*endpoint
	alarm     wire.Alarm
	// deadline is the machine's.
	deadline wire.Instant
	tested   func() // is called when a payload test is done
}

// attach gives e its socket, which is read once the machine wants that.
func (s *socketSet) attach(e *endpoint, conn net.Conn, pending []byte) {
	e.conn, e.paused = e.host.Driver.AttachLulled(conn, pending, e), true
	if e.from == validate.FromBroker {
		e.conn.SetClass(budget.Link)
		e.witness.Opened()
	}
	s.endpoints = append(s.endpoints, e)
}

func (s *socketSet) remove(e *endpoint) {
	s.endpoints = slices.DeleteFunc(s.endpoints, func(other *endpoint) bool { return other == e })
}

func (s *socketSet) endpoint(id outbox.ConnID) *endpoint {
	for _, e := range s.endpoints {
		if e.id == id {
			return e
		}
	}
	return nil
}

// device returns the device's socket, or nil.
func (s *socketSet) device() *endpoint {
	for _, e := range s.endpoints {
		if e.from == validate.FromClient {
			return e
		}
	}
	return nil
}

// resume reads what the machine wants read, and sets the alarm for its deadline.
func (s *socketSet) resume(deadline time.Time) {
	instant := wire.Now()
	for _, e := range s.endpoints {
		e.resumeIfWanted(instant)
	}
	if s.deadline = 0; !deadline.IsZero() {
		// Stored times follow the wall clock, which may be set; so look again now and then.
		// The event's time is no base, as mqttwall may have been stalled since.
		s.deadline = instant.Add(min(time.Until(deadline), time.Hour))
		s.alarm.Set(max(s.deadline, instant.Add(time.Millisecond)))
	}
}

func (s *socketSet) cutLink(why string) {
	for _, e := range slices.Clone(s.endpoints) {
		if e.from == validate.FromBroker {
			e.cut(why)
		}
	}
}

func (s *socketSet) abandonAll(why string) {
	s.alarm.Clear()
	for len(s.endpoints) > 0 {
		s.endpoints[0].abandon(why)
	}
}
