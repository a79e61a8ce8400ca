package link

import (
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

func (l *Own) is(conn outbox.ConnID) bool { return l.conn != nil && l.conn.ID == conn }

// Receive takes a frame that has passed the validator.
func (l *Own) Receive(conn outbox.ConnID, f *validate.Frame) {
	if !l.is(conn) {
		return
	}
	l.conn.heard = l.clock.Now()
	if err := l.conn.receive(f); err != nil {
		l.giveUp("the broker sent a packet that the session cannot use: " + err.Error())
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
		l.giveUp(why)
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
