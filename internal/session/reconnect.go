package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Firmware announces itself after each CONNACK, and only then. A held device stays connected through
// an outage, so a broker that has lost its state would never hear that the device is online. It is
// therefore disconnected once the outage is over and its backlogs are delivered.

// AfterOutage says which devices are disconnected.
type AfterOutage uint8

const (
	// StayConnected takes none.
	StayConnected AfterOutage = iota
	// ReconnectIfAnnounced takes those that have a will, have published a retained message on this
	// connection, or could not subscribe during the outage.
	ReconnectIfAnnounced
	// ReconnectAll takes every device.
	ReconnectAll
)

// backlogEnds are the keys behind the messages that were waiting when an outage ended.
type backlogEnds struct{ toDevice, toBroker uint64 }

// OutageEnded implements link.Session.
func (l *linkSide) OutageEnded() {
	d, mode := l.device, l.settings.AfterOutage
	if d != nil && (mode == ReconnectAll || mode == ReconnectIfAnnounced && (d.publishedRetained || d.lacksFilter || l.record.Get().Will != nil)) {
		d.reconnectAfter = &backlogEnds{l.toDevice.NextKey(), l.toBroker.NextKey()}
	}
}

// FilterTimedOut implements link.Session.
func (l *linkSide) FilterTimedOut() {
	if l.device != nil {
		l.device.lacksFilter = true
	}
}

// ReconnectDue reports whether the device is to be disconnected. The driver spreads that out over
// time, and then calls Reconnect.
func (s *Session) ReconnectDue() bool {
	if s.device == nil || s.device.reconnectAfter == nil {
		return false
	}
	ends := s.device.reconnectAfter
	return s.toDevice.FirstKey() >= ends.toDevice && s.toBroker.FirstKey() >= ends.toBroker && s.link.Status().State == link.Up
}

// Reconnect disconnects the device, if that is still due.
func (s *Session) Reconnect(now time.Time) {
	s.clock.Set(now)
	if s.ReconnectDue() {
		s.out.Note(notice.Reconnect)
		s.sendAway(packet.ServerShuttingDown, "the broker was away, and the device is to announce itself again")
	}
}

// sendAway disconnects a device that has done nothing wrong, so its will waits for it to return.
func (s *Session) sendAway(code packet.Code, why string) {
	if s.device != nil {
		s.closeDevice(code, why)
		s.record.Edit().excuseWill(s.clock.In(s.settings.ReconnectGrace))
	}
}
