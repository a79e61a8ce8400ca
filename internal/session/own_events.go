package session

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// These are the events and the questions that only a link of the session's own has.

// Connected answers a Dial with the broker's CONNACK; see link.Own.Connected.
func (m *Machine) Connected(now time.Time, connack *packet.Connack) {
	m.clock.Set(now)
	m.own.Connected(connack)
}

// DialFailed answers a Dial that got no CONNACK; see link.Own.DialFailed.
func (m *Machine) DialFailed(now time.Time, answer protocol.Answer) {
	m.clock.Set(now)
	m.own.DialFailed(answer)
}

// LinkState returns the state of the session's own link, which is Off if it has none.
func (m *Machine) LinkState() link.State {
	if m.own == nil {
		return link.Off
	}
	return m.own.Status().State
}

// LinkConn returns the link's connection, or 0.
func (m *Machine) LinkConn() outbox.ConnID {
	if c := m.ownConn(); c != nil {
		return c.ID
	}
	return 0
}

// IdleSince returns since when the device is away, if the link is connected and has nothing to publish.
func (m *Machine) IdleSince() time.Time {
	if m.phase != away || m.ownConn() == nil || m.toBroker.Len() > 0 {
		return time.Time{}
	}
	return m.record.Get().Away
}

// Proceed lets a waiting link publish; see link.Own.Proceed.
func (m *Machine) Proceed() { m.onOwn((*link.Own).Proceed) }

// BrokerIsBack ends the link's back-off; see link.Own.BrokerIsBack.
func (m *Machine) BrokerIsBack() { m.onOwn((*link.Own).BrokerIsBack) }

// UpstreamWasLost tells of an outage that the link may have missed; see link.Own.UpstreamWasLost.
func (m *Machine) UpstreamWasLost() { m.onOwn((*link.Own).UpstreamWasLost) }

// Shed closes an absent device's link, and reports whether it did; see link.Own.Shed.
func (m *Machine) Shed() bool { return m.own != nil && m.own.Shed() }

// Restore undoes Shed.
func (m *Machine) Restore() { m.onOwn((*link.Own).Restore) }

// Relocate has the link leave an address; see link.Own.Relocate.
func (m *Machine) Relocate(conn outbox.ConnID) { m.onOwn(func(own *link.Own) { own.Relocate(conn) }) }

// Unanswered counts the messages that the broker has yet to acknowledge on the session's own link.
func (m *Machine) Unanswered() int {
	if m.own == nil {
		return 0
	}
	return m.toBroker.Unanswered()
}
