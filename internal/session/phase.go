package session

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// phase is where a session stands in its life. Every change of phase is in this file.
//
// Two things go on beside the phase, in departure.go: a session may be stopping, to run on after a
// restart or on another node, and it may be draining, to be released to the broker.
type phase uint8

const (
	// vacant has no owner: the first CONNECT is being decided on, or the session is over.
	vacant phase = iota
	// connected has a device.
	connected
	// interrupted was connected when a stop or a crash of mqttwall cut the device off. A stored
	// session that runs on another node looks the same.
	interrupted
	// away waits for its device until it expires. Its link stays up, and its queue fills.
	away
	// ended has only its debts to the broker left: its messages, its will, and then a clean start.
	ended
	// removed is deleted from the store. The machine takes no more events.
	removed
)

// successors lists the phases that can follow each.
var successors = [...][]phase{
	vacant:      {connected, removed},
	connected:   {away, interrupted},
	interrupted: {away, ended},
	away:        {connected, ended, vacant},
	ended:       {connected, vacant},
	removed:     nil,
}

func (p phase) String() string {
	return [...]string{"vacant", "connected", "interrupted", "away", "ended", "removed"}[p]
}

// exists reports whether there is a session: the broker has accepted an owner, and it is not over.
func (p phase) exists() bool { return p != vacant && p != removed }

// storedPhase returns the phase of a session that was read from the store.
func storedPhase(r *record) phase {
	switch {
	case !r.Ended.IsZero():
		return ended
	case r.Away.IsZero():
		return interrupted
	}
	return away
}

func (s *Session) enter(next phase) {
	if !slices.Contains(successors[s.phase], next) {
		panic(fmt.Sprintf("a session cannot go from %v to %v", s.phase, next))
	}
	s.phase = next
}

// deviceConnected makes an admitted candidate the device, and its client the owner.
func (s *Session) deviceConnected(c *candidate) {
	s.enter(connected)
	s.device = newDevice(c)
	r := s.record.Edit()
	r.Client, r.Remote, r.Local = c.Client, c.Origin.Remote, c.Origin.Local
	r.CertName, r.TLS = c.Origin.CertName, c.Origin.TLS
	r.Expiry, r.Will = c.expiry(), newWill(c.Connect.Will)
	r.Away, r.Ended = time.Time{}, time.Time{}
}

// closeDevice ends the device's connection, if there is one. A 5.0 device is told code.
func (s *Session) closeDevice(code packet.Code, why string) {
	if s.device != nil {
		s.device.dismiss(code, why)
		s.deviceLeft()
	}
}

// deviceLeft follows the end of the device's connection, which makes its will due.
func (s *Session) deviceLeft() {
	s.forgetDevice(away)
	s.record.Edit().leave(s.clock.Now(), s.expiry())
}

// interrupt cuts the device off for a stop. Its will stays as it is, for whoever restarts the session.
func (s *Session) interrupt() {
	if s.device != nil {
		s.device.dismiss(packet.ServerShuttingDown, "mqttwall is stopping")
		s.forgetDevice(interrupted)
	}
}

func (s *Session) forgetDevice(next phase) {
	s.enter(next)
	s.device.dropParked()
	s.device = nil
	s.toDevice.Disconnected()
}

// Restart takes up a decoded session where a stop, a crash or another node left it.
func (s *Session) Restart(now time.Time) {
	s.clock.Set(now)
	if s.credentials.unopened {
		s.out.Note(notice.KeyLost)
	}
	if s.phase == interrupted {
		s.enter(away)
	}
	if s.phase.exists() && s.record.Get().Away.IsZero() {
		r := s.record.Edit()
		r.leave(now, s.expiry())
		r.excuseWill(s.clock.In(s.settings.WillGrace))
	}
}

// expiry returns how long the session outlasts its device's connection.
func (s *Session) expiry() time.Duration {
	return min(time.Duration(s.record.Get().Expiry)*time.Second, s.settings.Expiry)
}

func (s *Session) advanceLifetime() {
	if s.settings.NoUpstream {
		s.sendAway(packet.ServerUnavailable, notice.NoUpstream.Detail)
	}
	s.followUpstreamLogin()
	if s.clock.Due(s.willDeadline()) {
		s.fireWill()
	}
	if s.phase == away && s.clock.Due(s.endDeadline()) {
		if s.record.Get().Expiry > 0 {
			s.out.Note(notice.SessionExpiry) // MQTT-4.1.0-2
		}
		s.end()
	}
	if s.phase == ended && s.candidate == nil && (s.credentials.value == nil || s.brokerIsGone()) {
		s.abandon()
	}
}

// endDeadline returns when the session ends, or, once it has, when its clean start is given up.
func (s *Session) endDeadline() time.Time {
	if s.phase == ended {
		return s.record.Get().Ended.Add(s.settings.Expiry)
	}
	return clock.After(s.record.Get().Away, s.expiry())
}

func (s *Session) lifetimeDeadline() time.Time {
	if s.phase == ended && (s.credentials.value != nil || s.owesMessages() || s.candidate != nil) {
		return s.willDeadline()
	}
	return clock.Earliest(s.willDeadline(), s.endDeadline())
}

func (s *Session) owesMessages() bool { return s.toBroker.Len() > 0 || s.record.Get().Will != nil }

// end ends the session of a device that is not connected. What it owes the broker stays.
func (s *Session) end() {
	s.enter(ended)
	if w := s.record.Get().Will; w != nil && !w.Excused {
		s.fireWill()
	}
	s.discard()
	s.record.Edit().Ended = s.clock.Now()
}

// discard deletes all that the next session under this client id must not inherit (MQTT-3.1.2-6).
func (s *Session) discard() {
	if n := s.toDevice.Clear(); n > 0 {
		s.out.NoteMany(notice.SessionEnded, nil, uint64(n), packet.Success)
	}
	s.receipts.Clear()
	s.link.DiscardSession()
	s.subscriptions.Clear()
	s.requests.Clear()
	s.record.Edit().Releasing = false
}

// abandon winds up an ended session that cannot reach the broker. Its messages
// become dead letters. The clean start stays owed for the next session, unless the
// upstream is gone, or the broker's session is by now that of a device that connects directly.
func (s *Session) abandon() {
	s.toBroker.TakeLoaded(func(m *queue.Message) { s.deadLetter(m, notice.NoLink, packet.Success) })
	if !s.owesMessages() && (s.brokerIsGone() || s.clock.Due(s.endDeadline())) {
		s.enter(vacant)
	}
}

// brokerIsGone reports whether the broker's session is out of reach for good.
func (s *Session) brokerIsGone() bool { return s.settings.NoUpstream || s.link.Status().Evicted }

// ForgottenByBroker implements link.Session.
func (l *linkSide) ForgottenByBroker() { l.session().enter(vacant) }

// vacateFor gives the client id up to a client that is not to be held.
func (s *Session) vacateFor(c *candidate) {
	if s.phase != vacant {
		s.enter(vacant)
	}
	s.out.Do(outbox.Relay{Conn: c.conn})
}

// release leaves a drained session to the broker.
func (s *Session) release() {
	s.record.Edit().Will = nil
	s.closeDevice(packet.AdministrativeAction, "its session is left to the broker")
	s.out.Note(notice.Released)
	if s.record.Get().Expiry == 0 {
		s.end()
		return
	}
	s.link.Close("the session is left to the broker", packet.Properties{}.WithUint(packet.SessionExpiryInterval, protocol.Seconds(s.expiry())))
	s.discard()
	s.enter(vacant)
}

func (s *Session) removeIfVacant() {
	if s.phase == vacant && s.candidate == nil && !s.link.Status().Dialling {
		s.enter(removed)
		s.out.RemoveSession()
	}
}
