package lenient

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxFrame bounds what one connection can make the broker buffer.
const maxFrame = 64 << 20

// ConnID names a connection.
type ConnID int

// Output is a frame to send, or else the order to close. Carry outputs out in order.
type Output struct {
	Conn  ConnID
	Data  []byte
	Close bool
}

// Received is a frame that a client sent.
type Received struct {
	*probe.Frame
	ClientID string
}

// Routed is a message, or a will, that the broker passed on to its subscribers, if any.
type Routed struct {
	packet.Publish
	ClientID string // of the publisher
}

// Core is the broker. The same calls always give the same outputs. It is not
// safe for concurrent use, and its Options may be changed between calls.
type Core struct {
	Options
	Received []Received // only with Options.Record
	Routed   []Routed   // likewise

	conns    []*conn    // by rising id
	sessions []*session // oldest first
	retained []message
	lastConn ConnID
	lastID   packet.ID
	turns    map[string]int // messages so far, by shared filter
	now      time.Time
	outputs  []Output
}

type conn struct {
	id        ConnID
	stream    probe.Stream
	session   *session // nil until accepted
	closed    bool
	version   packet.Version
	bridge    bool
	keepAlive time.Duration
	lastHeard time.Time
	window    int // the client's Receive Maximum
	maxPacket int // the client's Maximum Packet Size
	leaked    int // places in the window that are lost
	aliases   map[uint32][]byte
}

// NewCore returns a broker with no state.
func NewCore(options Options) *Core { return &Core{Options: options, turns: map[string]int{}} }

// Open notes a new connection.
func (b *Core) Open() ConnID {
	b.lastConn++
	b.conns = append(b.conns, &conn{id: b.lastConn, version: packet.V311})
	return b.lastConn
}

// Receive takes bytes from a connection, split in any way.
func (b *Core) Receive(id ConnID, data []byte, now time.Time) []Output {
	b.now = now
	c := b.conn(id)
	if c == nil {
		return nil
	}
	c.lastHeard = now
	c.stream.Feed(data)
	for !c.closed {
		f, err := c.stream.Next(c.version)
		if f != nil {
			b.record(c, f)
		}
		if err != nil || c.stream.Pending() > maxFrame {
			b.hangUp(c, packet.MalformedPacket)
		}
		if f == nil || c.closed {
			break
		}
		b.handle(c, f)
	}
	return b.takeOutputs()
}

// Closed notes that the other side, or the network, ended a connection.
func (b *Core) Closed(id ConnID, now time.Time) []Output {
	b.now = now
	if c := b.conn(id); c != nil {
		b.end(c)
	}
	return b.takeOutputs()
}

// Tick lets time pass: keep-alives, resends, delayed wills and session expiry.
func (b *Core) Tick(now time.Time) []Output {
	b.now = now
	for _, c := range slices.Clone(b.conns) {
		if c.keepAlive > 0 && now.Sub(c.lastHeard) > c.keepAlive*3/2 {
			b.hangUp(c, packet.KeepAliveTimeout)
		}
	}
	for _, s := range slices.Clone(b.sessions) {
		if s.conn == nil {
			b.age(s)
		} else if b.ResendAfter > 0 {
			b.resendOverdue(s)
		}
	}
	return b.takeOutputs()
}

// Kick closes a client's connection, if it has one.
func (b *Core) Kick(clientID string, now time.Time) []Output {
	b.now = now
	if s := b.session(clientID); s != nil && s.conn != nil {
		b.end(s.conn)
	}
	return b.takeOutputs()
}

// Inject publishes a message, however ill-formed, as if a client had.
func (b *Core) Inject(publish packet.Publish, now time.Time) []Output {
	b.now = now
	b.route(message{Publish: publish, at: now})
	return b.takeOutputs()
}

func (b *Core) conn(id ConnID) *conn {
	i, found := slices.BinarySearchFunc(b.conns, id, func(c *conn, id ConnID) int { return int(c.id - id) })
	if !found {
		return nil
	}
	return b.conns[i]
}

func (b *Core) record(c *conn, f *probe.Frame) {
	if !b.Record {
		return
	}
	clientID := string(f.Connect.ClientID)
	if c.session != nil {
		clientID = c.session.id
	}
	b.Received = append(b.Received, Received{Frame: f, ClientID: clientID})
}

func (b *Core) takeOutputs() []Output {
	outputs := b.outputs
	b.outputs = nil
	return outputs
}

func (b *Core) handle(c *conn, f *probe.Frame) {
	switch {
	case (c.session == nil) != (f.Type == packet.CONNECT):
		b.hangUp(c, packet.ProtocolError)
	case !b.AcceptBadFlags && hasBadFlags(c, f):
		b.hangUp(c, packet.MalformedPacket)
	default:
		b.dispatch(c, f)
	}
}

// hasBadFlags spares 3.1, which gives the bits a meaning in every packet.
func hasBadFlags(c *conn, f *probe.Frame) bool {
	is31 := c.version == packet.V31 || f.Connect.Version == packet.V31
	return !is31 && f.Type != packet.PUBLISH && f.Flags != f.Type.Flags()
}

func (b *Core) dispatch(c *conn, f *probe.Frame) {
	switch f.Type {
	case packet.CONNECT:
		b.connect(c, &f.Connect)
	case packet.PUBLISH:
		b.publish(c, f.Publish)
	case packet.PUBREL:
		b.pubrel(c, f.Ack.ID)
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		b.acknowledged(c.session, f.Ack)
	case packet.SUBSCRIBE:
		b.subscribe(c, &f.Subscribe)
	case packet.UNSUBSCRIBE:
		b.unsubscribe(c, &f.Unsubscribe)
	case packet.PINGREQ:
		b.ping(c)
	case packet.DISCONNECT:
		b.disconnect(c, &f.Disconnect)
	default:
		b.hangUp(c, packet.ProtocolError)
	}
}

func (b *Core) ping(c *conn) {
	at := slices.IndexFunc(b.outputs, func(o Output) bool {
		return b.PingOvertakes && o.Conn == c.id && !o.Close && packet.Type(o.Data[0]>>4) == packet.SUBACK
	})
	if at < 0 {
		at = len(b.outputs)
	}
	b.outputs = slices.Insert(b.outputs, at, Output{Conn: c.id, Data: packet.AppendPingresp(nil)})
}

func (b *Core) send(c *conn, p probe.Packet) {
	data := p.Append(nil, c.version)
	if exceeds(len(data), b.MaxPacketSize) {
		data = data[:b.MaxPacketSize]
	}
	b.outputs = append(b.outputs, Output{Conn: c.id, Data: data})
}

// hangUp closes a connection, telling an accepted 5.0 client why.
func (b *Core) hangUp(c *conn, reason packet.Code) {
	if c.version == packet.V5 && c.session != nil {
		b.send(c, &packet.Disconnect{Code: reason})
	}
	b.end(c)
}

func (b *Core) end(c *conn) {
	c.closed = true
	b.conns = slices.DeleteFunc(b.conns, func(other *conn) bool { return other == c })
	b.outputs = append(b.outputs, Output{Conn: c.id, Close: true})
	if s := c.session; s != nil {
		b.detach(s)
		b.age(s)
	}
}
