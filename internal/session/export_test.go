package session

import (
	"fmt"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
)

// CheckMemory fails if more is in memory than the windows allow.
func (s *Session) CheckMemory() error {
	for _, q := range [...]*queue.Queue{&s.toDevice, &s.toBroker} {
		inFlight := len(q.InFlight())
		if waiting := q.Len() - inFlight; q.ReadAhead() > min(queue.MaxReadAhead, waiting) || inFlight > queue.MaxWindow {
			return fmt.Errorf("%d messages in flight, and %d of %d that wait", inFlight, q.ReadAhead(), waiting)
		}
	}
	if n := len(s.toBroker.InFlight()); n > protocol.Tighter(queue.MaxWindow, s.settings.Broker.MaxInflight) {
		return fmt.Errorf("%d messages in flight toward the broker", n)
	}
	if d := s.device; d != nil && len(d.parked) > d.parkingWindow()+1 {
		return fmt.Errorf("%d parked publishes", len(d.parked))
	}
	if n := len(s.requests.Waiting()); n > subscription.MaxRequests {
		return fmt.Errorf("%d requests", n)
	}
	return nil
}

// InMemory counts the messages that are not only on disk.
func (s *Session) InMemory() int {
	return s.toDevice.ReadAhead() + len(s.toDevice.InFlight()) + s.toBroker.ReadAhead() + len(s.toBroker.InFlight())
}

// RecordRow returns what the store must hold once the last Ready is committed, or nil if there is no session.
func (m *Machine) RecordRow() []byte {
	if !m.phase.exists() {
		return nil
	}
	return row.JSON(&recordRow{record: m.record.Get(), Record: m.own.Record().Get()})
}
