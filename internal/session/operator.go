package session

import (
	"time"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Owner returns the client as it last connected, and whether there is a session.
func (s *Session) Owner() (rules.Client, bool) {
	return s.record.Client, s.exists
}

// Will returns the will that is stored, if any.
func (s *Session) Will() (rules.Message, bool) {
	if s.record.Will == nil {
		return rules.Message{}, false
	}
	return judged(s.record.Will.publish()), true
}

// DropWill forgets the will, for one that the rules no longer allow.
func (s *Session) DropWill() {
	s.record.Will = nil
	s.outbox.recordChanged = true
}

// Revoke cuts off an owner who is no longer trusted: it closes the device and
// the link, and forgets the credentials and the will. The queues stay.
func (s *Session) Revoke(now time.Time, why string) {
	s.now = now
	if s.candidate != nil {
		s.refuse(s.candidate, packet.ServerUnavailable, nil)
	}
	if s.exists {
		s.DropWill()
		s.dropLogin(packet.NotAuthorized, why)
	}
}

// Reassign gives the session to another user name and certificate subject. An
// empty subject asks for no certificate.
func (s *Session) Reassign(now time.Time, username, subject string) {
	s.Revoke(now, "its session was reassigned")
	s.record.Client.Username, s.record.Client.Cert = username, nil
	if subject != "" {
		s.record.Client.Cert = &rules.Certificate{Subject: subject}
	}
}

// Release has the session left to the broker as soon as both queues have drained.
func (s *Session) Release() {
	s.record.Releasing = true
	s.outbox.recordChanged = true
}

// Purge ends the session now. What it owes the broker is still delivered.
func (s *Session) Purge(now time.Time) {
	s.now = now
	s.closeDevice(packet.AdministrativeAction, "its session was purged")
	if s.exists && !s.ended() {
		s.end()
	}
}
