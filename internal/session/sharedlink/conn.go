package sharedlink

import (
	"math"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/backoff"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

type connState uint8

const (
	unconnected connState = iota
	dialling
	open
)

// conn is one of a hub's three connections, through all of its reconnects.
type conn struct {
	outbox.Conn
	hub      *Hub
	out      *outbox.Outbox
	role     Role
	clientID string
	state    connState
	backoff  backoff.Backoff
	// refused says that the broker has refused the login, and has not accepted it since.
	refused bool

	since, heard time.Time
	// unreadUntil is until when the broker's answer may be waiting in mqttwall's own socket.
	unreadUntil time.Time
	keepAlive   time.Duration
	pings       outbox.Pings
	lastID      packet.ID
	// maybeCorrupt says that the broker has announced a message that it may not send in full.
	maybeCorrupt bool
}

func (c *conn) init(h *Hub, role Role, out *outbox.Outbox) {
	c.hub, c.role, c.out, c.clientID = h, role, out, h.newClientID()
	c.backoff.Seed(h.random.Uint64())
}

func (c *conn) connection() *conn { return c }

func (c *conn) isOpen() bool { return c.state == open }

// dialDeadline is for a connection that is wanted.
func (c *conn) dialDeadline() time.Time {
	if c.state != unconnected || c.hub.settings.NoUpstream {
		return time.Time{}
	}
	return c.backoff.Next(c.hub.clock.Now())
}

func (c *conn) dial(cleanStart bool) {
	h := c.hub
	c.Conn, c.state, c.keepAlive = outbox.Conn{ID: h.prompt.NextConn(), Version: h.version()}, dialling, h.settings.Broker.LinkKeepAlive
	connect := packet.Connect{
		Version: c.Version, ClientID: []byte(c.clientID), CleanStart: cleanStart, KeepAlive: uint16(min(c.keepAlive/time.Second, math.MaxUint16)),
	}
	if c.Version == packet.V5 {
		connect.Properties = connect.Properties.WithUint(packet.ReceiveMaximum, math.MaxUint16)
		if !cleanStart {
			connect.Properties = connect.Properties.WithUint(packet.SessionExpiryInterval, protocol.Seconds(h.settings.SessionExpiry))
		}
	}
	c.out.Do(Dial{Role: c.role, Conn: c.ID, Connect: connect})
}

func (c *conn) open(connack *packet.Connack) {
	limits, now := &c.hub.settings.Broker, c.hub.clock.Now()
	c.Window, c.MaxPacketSize, c.MaxQoS = protocol.Tighter(queue.MaxWindow, limits.PublishWindow), limits.MaxPacketSize, limits.MaxQoS
	c.LimitBy(connack.Properties)
	if n, ok := connack.Properties.Uint(packet.ServerKeepAlive); ok && n > 0 {
		c.keepAlive = time.Duration(n) * time.Second // MQTT-3.2.2-21
	}
	c.state, c.refused, c.maybeCorrupt, c.since, c.heard = open, false, false, now, now
	c.pings = outbox.Pings{Last: now}
}

func (c *conn) hear(t time.Time) {
	if t.After(c.heard) {
		c.heard = t
	}
}

func (c *conn) ping() uint32 { return c.pings.Send(&c.Conn, c.hub.clock.Now()) }

func (c *conn) nextID() packet.ID {
	c.lastID = c.lastID%math.MaxUint16 + 1
	return c.lastID
}

// silenceDeadline returns when the broker has said nothing for too long since it was asked something.
func (c *conn) silenceDeadline(asked time.Time, patience time.Duration) time.Time {
	if asked.IsZero() || c.role != Publishing && c.hub.router.full() || c.role == Receiving && c.hub.unsettled > 0 {
		return time.Time{}
	}
	if c.heard.After(asked) {
		asked = c.heard
	}
	return asked.Add(patience)
}

// replayPatience is for a SUBSCRIBE. A broker that has cut a retained message short leaves the stream
// waiting for the rest, and only silence shows that.
func (c *conn) replayPatience() time.Duration {
	const usual, inDoubt = 5 * time.Second, time.Second
	if c.maybeCorrupt {
		return min(inDoubt, c.hub.settings.Broker.AckTimeout)
	}
	return min(usual, c.hub.settings.Broker.AckTimeout)
}

func (c *conn) pingDeadline() time.Time {
	switch {
	case c.pings.Pending():
		return c.silenceDeadline(c.pings.Last, c.hub.settings.Broker.AckTimeout)
	case c.keepAlive == 0:
		return time.Time{}
	}
	return c.pings.Last.Add(c.keepAlive)
}

// alive pings when that is due. If the broker has not answered the last ping, it ends the connection and reports false.
func (c *conn) alive() bool {
	switch {
	case !c.hub.clock.Due(c.pingDeadline()):
	case c.pings.Pending():
		c.end(outbox.Close{Why: "the broker did not answer in time", Silent: true})
		return false
	default:
		c.ping()
	}
	return true
}

// end closes a connection that does not work, to dial another.
func (c *conn) end(how outbox.Close) {
	c.Close(c.out, how)
	c.forget()
}

func (c *conn) forget() {
	c.state, c.Conn = unconnected, outbox.Conn{Version: c.Version}
	c.backoff.AfterLoss(c.hub.clock.Now(), c.since)
}

// sayGoodbye gives up a dial too. It reports whether there was a connection.
func (c *conn) sayGoodbye(why string) (wasOpen bool) {
	if wasOpen = c.isOpen(); wasOpen {
		c.Send(new(packet.Disconnect))
		c.Close(c.out, outbox.Close{Why: why})
	}
	c.state = unconnected
	return wasOpen
}
