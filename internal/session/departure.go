package session

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// stopWait is how long a stopping link waits for the handshakes under way. Each
// that it cuts short may reach the broker twice.
const stopWait = 2 * time.Second

// Stop closes the session's connections and leaves the rest in the store. The
// device's will stays too, for whoever restores the session.
func (s *Session) Stop(now time.Time) {
	s.now = now
	if s.device != nil {
		s.dismissDevice(packet.ServerShuttingDown, "mqttwall is stopping")
		s.forgetDevice()
	}
	s.beginStop()
}

// Yield is Stop for a session whose device has come back on another node.
func (s *Session) Yield(now time.Time) {
	s.now = now
	s.closeDevice(packet.SessionTakenOver, "another connection took over its client id")
	s.beginStop()
}

func (s *Session) beginStop() {
	if s.candidate != nil {
		s.refuse(s.candidate, packet.ServerUnavailable, nil)
	}
	if !s.stopping() {
		s.stopBy = s.now.Add(stopWait)
	}
}

func (s *Session) stopping() bool {
	return !s.stopBy.IsZero()
}

// Stopped reports whether a stopping session is done, once its last Ready is.
// The driver gives up any dial that is still under way.
func (s *Session) Stopped() bool {
	return s.stopping() && s.link == nil
}

func (s *Session) stopDeadline() time.Time {
	if s.link == nil {
		return time.Time{}
	}
	return s.stopBy
}

func (s *Session) advanceDeparture() {
	switch {
	case s.stopping():
		if s.toBroker.oldestSent().IsZero() || s.due(s.stopBy) {
			s.closeLink("the session is stopping", nil)
		}
	case s.lettingGo() && s.drained():
		s.letGo()
	}
}

// lettingGo reports whether the session is to be left to the broker. A change of
// policy alone cuts off no device that was connected before it.
func (s *Session) lettingGo() bool {
	if !s.exists || s.ended() {
		return false
	}
	return s.record.Releasing || s.settings.LetGo && s.record.Expiry > 0 && (s.device == nil || s.device.drains)
}

func (s *Session) drained() bool {
	if s.device != nil && len(s.device.parked) > 0 || s.device == nil && s.record.Will != nil {
		return false
	}
	return s.toDevice.count() == 0 && s.toBroker.count() == 0 && !s.awaitsRelease() && len(s.requests) == 0 &&
		(s.subscriptions.leaving == 0 || !s.wantsLink()) && s.candidate == nil && s.dial == nil &&
		// A link that is down may have messages coming to it, and subscriptions to restore.
		(s.LinkState() == LinkUp || s.LinkState() == LinkOff && !s.storeFull)
}

// awaitsRelease reports whether the device may yet repeat a QoS 2 that the broker
// would take for new. One that has lost its state never sends the PUBREL.
func (s *Session) awaitsRelease() bool {
	for _, known := range s.fromDevice.byID {
		if !known.earlier || s.device == nil || !s.device.receiptsUntil.IsZero() {
			return true
		}
	}
	return false
}

func (s *Session) letGo() {
	s.record.Will = nil
	s.closeDevice(packet.AdministrativeAction, "its session is left to the broker")
	s.note(causeReleased)
	if s.record.Expiry == 0 {
		s.end()
		return
	}
	s.closeLink("the session is left to the broker", packet.Properties{}.WithUint(packet.SessionExpiryInterval, seconds(s.expiry())))
	s.discardSession()
	s.exists = false
}
