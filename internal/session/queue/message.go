package queue

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	qosBits   = 0b011
	retainBit = 0b100
	// referenceBit marks a row that only refers to its message, and resolvedBit what Resolve makes of one.
	referenceBit = 0b0_1000
	resolvedBit  = 0b1_0000
)

// Message is an application message in a form that suits every version. Its
// slices are views into its stored row, and must not be changed.
type Message struct {
	QoS        packet.QoS
	Retain     bool
	Topic      []byte
	Properties packet.Properties
	Payload    []byte

	stored int64 // Unix milliseconds
	// row is nil for one that is pushed as a reference, and size is what it would take.
	row  []byte
	size int
	// shared is how much of size is stored once for several queues.
	shared int
}

// unreadable stands in for a row that is missing or damaged.
var unreadable = &Message{}

// NewMessage copies a PUBLISH into a row: a flag byte, the time as a varint, the
// topic and the properties each behind a varint length, and the payload.
func NewMessage(now time.Time, p *packet.Publish) *Message {
	m := &Message{QoS: p.QoS, Retain: p.Retain, stored: now.UnixMilli()}
	const headroom = 16
	b := append(make([]byte, 0, headroom+len(p.Topic)+len(p.Properties)+len(p.Payload)), flagsOf(p))
	b = binary.AppendVarint(b, m.stored)
	b = row.AppendBlock(b, p.Topic)
	m.Topic = b[len(b)-len(p.Topic):]
	b = row.AppendBlock(b, p.Properties)
	m.Properties = b[len(b)-len(p.Properties):]
	b = append(b, p.Payload...)
	m.row, m.size, m.Payload = b, len(b), b[len(b)-len(p.Payload):]
	return m
}

func flagsOf(p *packet.Publish) byte {
	if p.Retain {
		return byte(p.QoS) | retainBit
	}
	return byte(p.QoS)
}

// DecodeMessage reads a row of a queue.
func DecodeMessage(value []byte) (*Message, error) {
	r := row.Reader{Rest: value}
	flags := r.Byte()
	m := &Message{QoS: packet.QoS(flags & qosBits), Retain: flags&retainBit != 0, row: value, size: len(value)}
	m.stored = r.Varint()
	m.Topic = r.Block()
	m.Properties = r.Block()
	m.Payload = r.Rest
	if r.CutOff || m.QoS > 2 || flags&referenceBit != 0 {
		return nil, errors.New("damaged message")
	}
	if flags&resolvedBit != 0 {
		m.shared = len(m.Topic) + len(m.Payload)
	}
	return m, nil
}

// memory is about what the message takes there. m may be nil.
func (m *Message) memory() int {
	if m == nil {
		return 0
	}
	const overhead = 128
	return m.size + overhead
}

// Row returns the stored form.
func (m *Message) Row() []byte { return m.row }

// Unreadable reports whether m only stands in for a row that is missing or damaged.
func (m *Message) Unreadable() bool { return m == unreadable }

// Stored returns when mqttwall took the message.
func (m *Message) Stored() time.Time { return time.UnixMilli(m.stored) }

// lifeLeft returns the Message Expiry Interval less the wait (MQTT-3.3.2-6).
func (m *Message) lifeLeft(now time.Time) (seconds int64, expires bool) {
	interval, expires := m.Properties.Uint(packet.MessageExpiryInterval)
	if !expires {
		return 0, false
	}
	return int64(interval) - max(0, now.UnixMilli()-m.stored)/1000, true
}

func (m *Message) expired(now time.Time) bool {
	left, expires := m.lifeLeft(now)
	// An interval of 0 still lets a message through that has not had to wait.
	return expires && left <= 0 && now.UnixMilli()-m.stored >= 1000
}

// publish returns the message as a packet, without id and DUP.
func (m *Message) publish(now time.Time, qos packet.QoS) packet.Publish {
	p := packet.Publish{QoS: qos, Retain: m.Retain, Topic: m.Topic, Properties: m.Properties, Payload: m.Payload}
	if left, expires := m.lifeLeft(now); expires && now.UnixMilli()-m.stored >= 1000 {
		// A message that was sent once no longer expires (MQTT-4.3.3-7).
		p.Properties = p.Properties.Without(packet.MessageExpiryInterval).
			WithUint(packet.MessageExpiryInterval, uint32(max(left, 1)))
	}
	return p
}
