package link

import (
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// connection is an Own's state from the broker's CONNACK until the connection ends.
type connection struct {
	outbox.Conn
	link    *Own
	dialect dialect
	state   State
	since   time.Time
	// first says that the session began with this connection, and so has no other link to wait for.
	first bool

	keepAlive time.Duration
	heard     time.Time
	// unreadUntil is until when the broker's answer may be waiting in mqttwall's own socket.
	unreadUntil time.Time
	pings       outbox.Pings

	recent recentQoS0
	// replaying says that some messages have waited ever since the connection began.
	replaying bool
	// afterEviction says that a login under a side id has ended the broker's session.
	afterEviction bool

	// outOfRoom says that messages or subscriptions were passed over because the store was full.
	outOfRoom bool
	// receiptsUntil is when the broker has had time to repeat the QoS 2 messages that lack a PUBREL.
	receiptsUntil time.Time
	// contestedUntil is until when a close may be the work of a refused candidate's CONNECT.
	contestedUntil time.Time
	// survivalPing is the ping whose answer shows that such a CONNECT has not evicted the link.
	survivalPing uint32

	// received counts the messages at QoS 1 and 2.
	received uint64
	catchUp  CatchUp
	caughtUp bool

	// unsynced are the subscriptions that the broker has yet to be told of.
	unsynced []*subscription.Subscription
	exchange *exchange
	// restoreSettles is when the retained messages that restoring the subscriptions brings have all come.
	restoreSettles time.Time
	copies         copies
	qos0Copies     qos0Copies
}

// open takes a connection that the broker has accepted as the link.
func (l *Own) open(d *dial, connack *packet.Connack, first bool) {
	limits, now := &l.settings.Broker, l.clock.Now()
	c := &connection{
		Conn: outbox.Conn{
			ID: d.conn, Version: d.dialect.version,
			Window: protocol.Tighter(queue.MaxWindow, limits.MaxInflight), MaxPacketSize: limits.MaxPacketSize, MaxQoS: limits.MaxQoS,
		},
		link: l, dialect: d.dialect, state: Restoring, since: now, first: first,
		replaying: l.session.ToBroker().Len() > 0, keepAlive: l.keepAlive(), heard: now, outOfRoom: l.session.Situation().StoreFull,
	}
	c.LimitBy(connack.Properties)
	c.dialect.heed(connack.Properties)
	if n, ok := connack.Properties.Uint(packet.ServerKeepAlive); ok && n > 0 {
		c.keepAlive = time.Duration(n) * time.Second // MQTT-3.2.2-21
	}
	l.conn = c
	// The loss may have been chance. A broker that lacks the session too has taken the side id for the real one.
	if l.lostToScreening && !connack.SessionPresent {
		l.stopScreening(notice.ScreeningEvicts)
	}
	l.lostToScreening = false
	l.absence.sessionLost = l.absence.sessionLost || !connack.SessionPresent
	l.echoes.Reconnected(c.mayHaveSession(connack.SessionPresent), now)
	c.ping()
	c.resubscribe()
	c.resumeHandshakes(connack.SessionPresent)
}

// mayHaveSession also holds on 3.1, which has no Session Present. There only a message's digest decides.
func (c *connection) mayHaveSession(sessionPresent bool) bool {
	return sessionPresent || c.Version == packet.V31
}

// resumeHandshakes decides which QoS 2 exchanges the broker may still know.
func (c *connection) resumeHandshakes(sessionPresent bool) {
	l := c.link
	limits := &l.settings.Broker
	if c.mayHaveSession(sessionPresent) {
		if l.receipts.Reconnected(); l.receipts.Len() > 0 {
			c.receiptsUntil = l.clock.In(limits.AckTimeout)
		}
	} else {
		l.receipts.Clear()
	}
	// The CONNACK that said 0 after a clean start may have been lost.
	maybeCleanStarted := l.record.Get().MaybeCleanStarted
	if kept := limits.KeepsState && sessionPresent && !maybeCleanStarted; !kept && !limits.QoS2AtPublish {
		l.session.ToBroker().RepublishAfterPubcomp()
	}
	if maybeCleanStarted {
		l.record.Edit().MaybeCleanStarted = false
	}
}

func (c *connection) receive(f *validate.Frame) error {
	switch f.Header.Type {
	case packet.PUBLISH:
		c.received += uint64(min(f.Publish.QoS, 1))
		c.brokerPublished(&f.Publish)
	case packet.PUBREL:
		c.link.receipts.Pubrel(&c.Conn, f.Ack.ID)
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		c.acknowledged(&f.Ack)
	case packet.SUBACK:
		c.qos0Copies = qos0Copies{} // they were counted for other filters
		return c.subscribed(&f.Suback)
	case packet.UNSUBACK:
		c.qos0Copies = qos0Copies{}
		c.unsubscribed(&f.Unsuback)
	case packet.PINGRESP:
		c.pings.Answer()
		c.confirmQoS0()
	case packet.DISCONNECT:
		c.disconnected(f.Disconnect.Code)
	default:
		return fmt.Errorf("unexpected %s", f.Header.Type)
	}
	return nil
}

func (c *connection) ping() uint32 { return c.pings.Send(&c.Conn, c.link.clock.Now()) }

func (c *connection) pinged() bool { return c.pings.Answered > 0 }

// watch acts on the deadlines that have come. It may end the connection.
func (c *connection) watch() {
	l := c.link
	overdue := l.clock.Due(c.answerDeadline())
	switch ackOverdue := l.clock.Due(c.ackDeadline()); {
	case ackOverdue && !overdue && c.mayResend():
		l.session.ToBroker().SendAgain()
	case ackOverdue:
		c.timedOut("the broker did not acknowledge a message in time", overdue)
		return
	case overdue:
		c.blameExchange() // some brokers ignore a SUBSCRIBE with too many filters
		c.timedOut("the broker did not answer in time", c.pings.Pending())
		return
	}
	if l.clock.Due(c.pingDeadline()) {
		c.ping()
	}
	if l.clock.Due(c.receiptsUntil) {
		c.receiptsUntil = time.Time{}
		l.receipts.ForgetEarlier()
	}
	if l.clock.Due(c.echoDeadline()) {
		l.echoes.Expire(l.clock.Now())
	}
}

// timedOut gives the connection up. A broker that leaves a ping unanswered too has stopped altogether.
func (c *connection) timedOut(why string, pingOverdue bool) {
	l := c.link
	silent := pingOverdue && c.pings.Pending() && !c.heard.After(c.pings.Last)
	l.giveUp(outbox.Close{Why: why, Silent: silent})
	if silent {
		l.trackOutage(protocol.Silent)
	}
}

// notBeforeRead moves a deadline for the broker's answer behind a stall of mqttwall's own.
func (c *connection) notBeforeRead(deadline time.Time) time.Time {
	if !deadline.IsZero() && deadline.Before(c.unreadUntil) {
		return c.unreadUntil
	}
	return deadline
}

// mayResend holds for QoS 1 on 3.x. 5.0 forbids resending on a live connection
// (MQTT-4.4.0-1), and some brokers deliver a repeated QoS 2 twice.
func (c *connection) mayResend() bool {
	for _, f := range c.link.session.ToBroker().InFlight() {
		if f.QoS() != 1 {
			return false
		}
	}
	return c.Version != packet.V5
}

func (c *connection) deadline() time.Time {
	return clock.Earliest(c.ackDeadline(), c.answerDeadline(), c.pingDeadline(), c.receiptsUntil, c.echoDeadline())
}

func (c *connection) echoDeadline() time.Time { return c.notBeforeRead(c.link.echoes.Deadline()) }

func (c *connection) ackDeadline() time.Time {
	return c.notBeforeRead(clock.After(c.link.session.ToBroker().OldestSent(), c.link.settings.Broker.AckTimeout))
}

// answerDeadline is when a ping or an exchange has gone unanswered for too long.
func (c *connection) answerDeadline() time.Time {
	timeout := c.link.settings.Broker.AckTimeout
	var asked time.Time
	if c.pings.Pending() {
		asked = c.pings.Last
	}
	if c.exchange != nil {
		asked = clock.Earliest(asked, c.exchange.sentAt)
	}
	if !asked.IsZero() && c.heard.After(asked) {
		// The answer may be behind a long run of messages.
		return c.notBeforeRead(clock.Earliest(c.heard.Add(timeout), asked.Add(4*timeout)))
	}
	return c.notBeforeRead(clock.After(asked, timeout))
}

func (c *connection) pingDeadline() time.Time {
	if c.pings.Pending() || c.keepAlive == 0 {
		return time.Time{}
	}
	return c.pings.Last.Add(c.keepAlive)
}
