package session

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// expiry returns how long the session outlasts its device's connection.
func (s *Session) expiry() time.Duration {
	return min(time.Duration(s.record.Expiry)*time.Second, s.settings.Expiry)
}

// ended reports whether only debts to the broker remain: messages, and then a wipe.
func (s *Session) ended() bool {
	return !s.record.Ended.IsZero()
}

func (s *Session) owesMessages() bool {
	return s.toBroker.count() > 0 || s.record.Will != nil
}

func (s *Session) wantsWipe() bool {
	return s.ended() && !s.owesMessages() && s.login != nil && !s.record.Evicted && !s.stopping()
}

func (s *Session) advanceLifetime() {
	if s.due(s.willDeadline()) {
		s.fireWill()
	}
	if !s.ended() && s.due(s.endDeadline()) {
		if s.record.Expiry > 0 {
			s.note(causeSessionExpiry) // MQTT-4.1.0-2
		}
		s.end()
	}
	if s.ended() && (s.login == nil || s.record.Evicted) && s.candidate == nil {
		s.abandon()
	}
}

// endDeadline returns when the session ends, or, once it has, when its wipe is given up.
func (s *Session) endDeadline() time.Time {
	if s.ended() {
		return s.record.Ended.Add(s.settings.Expiry)
	}
	return after(s.record.Away, s.expiry())
}

func (s *Session) lifetimeDeadline() time.Time {
	if s.ended() && (s.login != nil || s.owesMessages() || s.candidate != nil) {
		return s.willDeadline()
	}
	return earlier(s.willDeadline(), s.endDeadline())
}

// end ends the session of a device that is away. What it owes the broker stays.
func (s *Session) end() {
	if w := s.record.Will; w != nil && !w.Excused {
		s.fireWill()
	}
	s.discardSession()
	s.record.Ended = s.now
	s.outbox.recordChanged = true
}

// discardSession deletes all that a successor must not inherit (MQTT-3.1.2-6).
func (s *Session) discardSession() {
	if n := s.toDevice.clear(&s.outbox); n > 0 {
		s.notify(causeSessionEnded, nil, uint64(n))
	}
	s.fromDevice.clear(&s.outbox)
	s.fromLink.clear(&s.outbox)
	s.subscriptions.clear(&s.outbox)
	s.requests = nil
	s.forgetSeen()
	s.record.Releasing = false
	if s.link != nil && s.link.exchange != nil {
		s.link.exchange.request = nil
	}
}

// abandon winds up an ended session that cannot reach the broker. Its messages
// become dead letters. The wipe stays owed for a successor, unless the broker's
// session is by now that of a device that connects directly.
func (s *Session) abandon() {
	q := &s.toBroker
	for len(q.flights) > 0 && q.flights[0].message != nil || len(q.flights) == 0 && q.first() != nil {
		if len(q.flights) == 0 {
			q.launch(&s.outbox)
		}
		s.deadLetter(q.flights[0].message, causeNoLink, packet.Success)
		q.land(&s.outbox, q.flights[0])
	}
	q.fetch(&s.outbox, true, readAheadMessages)
	if !s.owesMessages() && (s.record.Evicted || s.due(s.endDeadline())) {
		s.exists = false
	}
}
