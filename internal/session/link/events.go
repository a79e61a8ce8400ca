package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// These are the events that an Own gets from the driver, and that its session never sees.

// Conn returns the connection that is the link at present, or nil.
func (l *Own) Conn() *outbox.Conn {
	if l.conn == nil {
		return nil
	}
	return &l.conn.Conn
}

// Memory returns about how many bytes of traffic the link has in memory.
func (l *Own) Memory() int {
	if l.conn == nil {
		return l.echoes.Memory()
	}
	return l.echoes.Memory() + l.conn.Unflushed()
}

func (l *Own) is(conn outbox.ConnID) bool { return l.conn != nil && l.conn.ID == conn }

// Receive takes a frame that has passed the validator.
func (l *Own) Receive(conn outbox.ConnID, f *validate.Frame) {
	if !l.is(conn) {
		return
	}
	l.conn.heard = l.clock.Now()
	if err := l.conn.receive(f); err != nil {
		l.giveUp(outbox.Close{Why: "the broker sent a packet that the session cannot use: " + err.Error()})
	} else if l.check != nil && f.Header.Type == packet.PINGRESP {
		l.CheckLogin(l.check.candidate)
	}
}

// Discard acknowledges a PUBLISH that the driver has dropped.
func (l *Own) Discard(conn outbox.ConnID, qos packet.QoS, id packet.ID) {
	if l.is(conn) {
		l.conn.Acknowledge(qos, id, packet.Success)
	}
}

// Closed says that the broker, or the network, has ended a connection.
func (l *Own) Closed(conn outbox.ConnID) {
	switch k := l.check; {
	case l.is(conn):
		l.conn.hungUp()
	case k != nil && k.successor != nil && k.successor.conn == conn:
		k.successor = nil
	}
}

// Abort ends a connection for a cause of the driver's, such as a violation.
func (l *Own) Abort(conn outbox.ConnID, why string) {
	if l.is(conn) {
		l.giveUp(outbox.Close{Why: why})
	}
}

// Proceed lets a waiting link publish. The driver calls it once the upstream's
// other links have their subscriptions back, so that they miss nothing.
func (l *Own) Proceed() {
	if l.conn != nil && l.conn.state == Waiting {
		l.conn.state = Up
	}
}

// BrokerIsBack says that other links, lost together with this one, are up again.
// So the loss was no eviction, and there is no need to wait.
func (l *Own) BrokerIsBack() { l.backoff.skip() }

// UpstreamWasLost says that the upstream's other links were lost together with this one.
func (l *Own) UpstreamWasLost() {
	l.absence.lostTogether = l.absence.closedByBroker
}

// Heard says that the broker is not overdue before t, as the delay is the driver's own.
func (l *Own) Heard(conn outbox.ConnID, t time.Time) {
	if l.is(conn) && t.After(l.conn.unreadUntil) {
		l.conn.unreadUntil = t
	}
}

// Shed closes the link of an absent device to make room for a client, and reports whether it did.
func (l *Own) Shed() bool {
	if l.session.Situation().DeviceConnected || l.session.ToBroker().Len() > 0 {
		return false
	}
	l.shed = true
	l.out.Note(notice.LinkShed)
	l.Close("a client needs its place at the broker", nil)
	return true
}

// Restore undoes Shed.
func (l *Own) Restore() {
	if l.shed {
		l.shed = false
		l.out.Note(notice.LinkRestored)
	}
}

// Relocate says that the link's address is no longer one of its upstream's.
func (l *Own) Relocate(conn outbox.ConnID) {
	if l.is(conn) {
		l.out.Note(notice.LinkRelocated)
		l.ChangeBroker("its upstream has a new address")
	}
}
