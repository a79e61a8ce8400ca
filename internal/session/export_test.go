package session

import "fmt"

// CheckMemory fails if more is in memory than the windows allow.
func (s *Session) CheckMemory() error {
	for _, q := range [...]*queue{&s.toDevice, &s.toBroker} {
		if len(q.ahead) > min(2*readAheadMessages, q.waiting()) || len(q.flights) > maxWindow {
			return fmt.Errorf("%d flights, and %d of %d waiting messages", len(q.flights), len(q.ahead), q.waiting())
		}
	}
	if n := len(s.toBroker.flights); n > tighter(maxWindow, s.settings.Broker.MaxInflight) {
		return fmt.Errorf("%d flights toward the broker", n)
	}
	if d := s.device; d != nil && len(d.parked) > s.parkingWindow()+1 {
		return fmt.Errorf("%d parked publishes", len(d.parked))
	}
	if len(s.requests) > maxRequests {
		return fmt.Errorf("%d requests", len(s.requests))
	}
	return nil
}

// InMemory counts the messages that are not only on disk.
func (s *Session) InMemory() int {
	return len(s.toDevice.ahead) + len(s.toDevice.flights) + len(s.toBroker.ahead) + len(s.toBroker.flights)
}
