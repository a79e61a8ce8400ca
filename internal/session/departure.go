package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// stopWait is how long a stopping session waits for the handshakes under way.
// Each that it cuts short may reach the broker twice.
const stopWait = 2 * time.Second

const takenOver = "another connection took over its client id"

// Stop closes the session's connections and leaves the rest in the store.
func (s *Session) Stop(now time.Time) {
	s.clock.Set(now)
	s.interrupt()
	s.beginStop()
}

// HandOver is Stop for a session whose device has come back on another node.
func (s *Session) HandOver(now time.Time) {
	s.clock.Set(now)
	s.closeDevice(packet.SessionTakenOver, takenOver)
	s.beginStop()
}

func (s *Session) beginStop() {
	if s.candidate != nil {
		s.candidate.Refuse(link.Refusal{Code: packet.ServerUnavailable})
	}
	if !s.stopping() {
		s.stopBy = s.clock.In(stopWait)
	}
}

func (s *Session) stopping() bool { return !s.stopBy.IsZero() }

func (s *Session) stopped() bool { return s.stopping() && !s.link.Status().State.Connected() }

func (s *Session) stopDeadline() time.Time {
	if s.stopped() || s.clock.Due(s.stopBy) {
		return time.Time{}
	}
	return s.stopBy
}

func (s *Session) advanceDeparture() {
	switch {
	case s.stopping():
		if s.toBroker.OldestSent().IsZero() || s.clock.Due(s.stopBy) {
			s.link.Close("the session is stopping", nil)
		}
	case s.draining() && s.drained():
		s.release()
	}
}

// draining reports whether the session is to be released. A change of policy
// alone cuts off no device that was connected before it.
func (s *Session) draining() bool {
	if s.phase != connected && s.phase != away || s.settings.Shared {
		return false
	}
	return s.record.Get().Releasing ||
		s.settings.NoLongerHeld && s.record.Get().Expiry > 0 && (s.device == nil || s.device.cameToDrain)
}

func (s *Session) drained() bool {
	if d := s.device; d != nil && !d.drained() || d == nil && (s.record.Get().Will != nil || s.receipts.Len() > 0) {
		return false
	}
	status := s.link.Status()
	return s.toDevice.Len() == 0 && s.toBroker.Len() == 0 && s.requests.First() == nil &&
		(!s.subscriptions.AnyLeaving() || !status.Wanted) && s.candidate == nil && !status.Dialling && !status.Shared &&
		// A link that is down may have messages coming to it, and subscriptions to restore.
		(status.State == link.Up || status.State == link.Off && !s.storeFull)
}
