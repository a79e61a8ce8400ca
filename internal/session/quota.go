package session

import "time"

// full reports whether a queue has reached a limit. An empty one takes any message.
func (s *Session) full(q *queue) bool {
	return q.count() >= s.settings.MaxMessages || q.bytes >= s.settings.MaxBytes
}

// halfFull is where QoS 0 stops being queued, so that it never pushes out more.
func (s *Session) halfFull(q *queue) bool {
	return 2*q.count() >= s.settings.MaxMessages || 2*q.bytes >= s.settings.MaxBytes
}

// overfull reports whether the queue toward the device has to lose its oldest waiting message.
func (s *Session) overfull() bool {
	q := &s.toDevice
	return !s.settings.DropNewest && q.waiting() > 0 &&
		(q.count() > s.settings.MaxMessages || q.bytes > s.settings.MaxBytes && q.waiting() > 1)
}

// trim holds the queue toward the device to its limits. Flights are never dropped.
func (s *Session) trim() {
	q := &s.toDevice
	for s.overfull() || s.due(s.headExpiry()) {
		switch {
		case q.first() == nil:
			q.fetch(&s.outbox, false, trimAheadMessages)
			return
		case s.dropExpired(q):
		case s.overfull():
			s.dropFirst(q, causeOverflow)
		default:
			q.headStored = q.first().stored
		}
	}
}

// dropExpired drops the first waiting message if it is too old, and reports whether it did.
func (s *Session) dropExpired(q *queue) bool {
	m := q.first()
	switch maxAge := s.settings.MaxAge; {
	case m == unreadable:
		s.dropFirst(q, causeUnreadable)
	case m.expired(s.now):
		s.dropFirst(q, causeMessageExpiry)
	case q == &s.toDevice && maxAge > 0 && s.due(m.Stored().Add(maxAge)):
		s.dropFirst(q, causeMaxAge)
	default:
		return false
	}
	return true
}

func (s *Session) dropFirst(q *queue, cause *Cause) {
	s.notify(cause, q.first().Topic, 1)
	q.land(&s.outbox, q.launch(&s.outbox))
}

// headExpiry returns when the first message that waits for the device may be too old.
func (s *Session) headExpiry() time.Time {
	if s.settings.MaxAge == 0 || s.toDevice.waiting() == 0 {
		return time.Time{}
	}
	return time.UnixMilli(s.toDevice.headStored).Add(s.settings.MaxAge)
}

func (s *Session) ageDeadline() time.Time {
	if s.toDevice.load != nil {
		return time.Time{}
	}
	return s.headExpiry()
}
