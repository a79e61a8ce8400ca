package session

import (
	"errors"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Revoke cuts off an owner who is no longer trusted: it closes the device and
// the link, and forgets the credentials and the will. The queues stay.
func (s *Session) Revoke(now time.Time, why string) {
	s.clock.Set(now)
	if s.candidate != nil {
		s.candidate.Refuse(link.Refusal{Code: packet.ServerUnavailable})
	}
	if s.phase.exists() {
		s.DropWill()
		s.distrust(why)
	}
}

// Reassign gives the session to another user name and certificate subject. An
// empty subject asks for no certificate.
func (s *Session) Reassign(now time.Time, username, subject string) {
	s.Revoke(now, "its session was reassigned")
	owner := &s.record.Edit().Client
	owner.Username, owner.Cert, owner.Login = username, nil, nil
	if subject != "" {
		owner.Cert = &rules.Certificate{Subject: subject}
	}
}

// ErrSharedLink says that a session cannot be released.
var ErrSharedLink = errors.New("its upstream has a shared link, so the broker has no session to leave it to; set links = \"own\" first")

// Release has the session left to the broker as soon as both queues have drained.
func (s *Session) Release() error {
	if s.settings.Shared {
		return ErrSharedLink
	}
	s.record.Edit().Releasing = true
	return nil
}

// Purge ends the session now. What it owes the broker is still delivered.
func (s *Session) Purge(now time.Time) {
	s.clock.Set(now)
	s.closeDevice(packet.AdministrativeAction, "its session was purged")
	if s.phase.exists() && s.phase != ended {
		s.end()
	}
}
