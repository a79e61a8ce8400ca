package outbox

import (
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// ConnID names one of a machine's connections, to a device or to the broker.
type ConnID uint64

// Conn gathers the frames for one connection, and knows what its other end can take.
type Conn struct {
	ID      ConnID
	Version packet.Version

	// Window is how many messages may be unacknowledged.
	Window int
	// MaxPacketSize is 0 for any size.
	MaxPacketSize int
	MaxQoS        packet.QoS
	// Congested says that so much is unsent that it should get no more messages.
	Congested bool

	noRetain  bool
	frames    []byte
	exchanges []Exchange
}

// LimitBy lowers the limits to those in the other end's CONNECT or CONNACK.
func (c *Conn) LimitBy(props packet.Properties) {
	if n, ok := props.Uint(packet.ReceiveMaximum); ok && n > 0 {
		c.Window = min(c.Window, int(n))
	}
	if n, ok := props.Uint(packet.MaximumPacketSize); ok {
		c.MaxPacketSize = protocol.Tighter(c.MaxPacketSize, int(min(n, packet.MaxLength)))
	}
	if n, ok := props.Uint(packet.MaximumQoS); ok {
		c.MaxQoS = min(c.MaxQoS, packet.QoS(n))
	}
	if n, ok := props.Uint(packet.RetainAvailable); ok {
		c.noRetain = n == 0
	}
}

// Takes reports whether p is within the other end's limits.
func (c *Conn) Takes(p *packet.Publish) bool {
	return (c.MaxPacketSize == 0 || p.Size(c.Version) <= c.MaxPacketSize) && (!p.Retain || !c.noRetain)
}

// Send adds a packet that has no method of its own here, and returns its size.
func (c *Conn) Send(p protocol.Packet) (size int) {
	before := len(c.frames)
	c.frames = p.Append(c.frames, c.Version)
	return len(c.frames) - before
}

// SendPublish adds a PUBLISH, and returns its size.
func (c *Conn) SendPublish(p *packet.Publish) (size int) {
	before := len(c.frames)
	c.frames = p.Append(c.frames, c.Version)
	if p.QoS > 0 {
		c.exchanges = append(c.exchanges, Exchange{ID: p.ID, QoS: p.QoS, Dup: p.Dup})
	}
	return len(c.frames) - before
}

// SendAck adds a PUBACK, PUBREC, PUBREL or PUBCOMP. Only 5.0 carries the code.
func (c *Conn) SendAck(kind packet.Type, id packet.ID, code packet.Code) {
	ack := packet.Ack{Type: kind, ID: id, Code: code}
	c.frames = ack.Append(c.frames, c.Version)
}

// Acknowledge answers a PUBLISH as its QoS requires.
func (c *Conn) Acknowledge(qos packet.QoS, id packet.ID, code packet.Code) {
	switch qos {
	case 1:
		c.SendAck(packet.PUBACK, id, code)
	case 2:
		c.SendAck(packet.PUBREC, id, code)
	}
}

// SendPingreq adds a PINGREQ.
func (c *Conn) SendPingreq() { c.frames = packet.AppendPingreq(c.frames) }

// SendPingresp adds a PINGRESP.
func (c *Conn) SendPingresp() { c.frames = packet.AppendPingresp(c.frames) }

// HasFrames reports whether Flush has anything to do.
func (c *Conn) HasFrames() bool { return len(c.frames) > 0 }

// Unflushed returns the size of the frames so far.
func (c *Conn) Unflushed() int { return len(c.frames) }

// Flush turns the frames so far into one Send.
func (c *Conn) Flush(o *Outbox) {
	if c.HasFrames() {
		o.Do(Send{Conn: c.ID, Frames: c.frames, Exchanges: c.exchanges})
		c.frames, c.exchanges = nil, nil
	}
}

// Close flushes the connection and ends it.
func (c *Conn) Close(o *Outbox, how Close) {
	c.Flush(o)
	how.Conn = c.ID
	o.Do(how)
}
