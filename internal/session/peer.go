package session

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxWindow caps what a Receive Maximum or a setting can put in flight, since
// flights are in memory and in every commit.
const (
	maxWindow      = 4096
	maxWindowBytes = 4 << 20
)

// peer is the other end of a connection: the device, or the broker.
type peer struct {
	conn    ConnID
	version packet.Version
	out     []byte
	heard   time.Time

	// What it can take.
	window    int
	maxPacket int // 0 means any
	maxQoS    packet.QoS
	noRetain  bool
	congested bool
}

// limitBy lowers the peer's limits to those in its CONNECT or CONNACK.
func (p *peer) limitBy(props packet.Properties) {
	if n, ok := props.Uint(packet.ReceiveMaximum); ok && n > 0 {
		p.window = min(p.window, int(n))
	}
	if n, ok := props.Uint(packet.MaximumPacketSize); ok {
		p.maxPacket = tighter(p.maxPacket, int(min(n, packet.MaxLength)))
	}
	if n, ok := props.Uint(packet.MaximumQoS); ok {
		p.maxQoS = min(p.maxQoS, packet.QoS(n))
	}
	if n, ok := props.Uint(packet.RetainAvailable); ok {
		p.noRetain = n == 0
	}
}

// tighter returns the lower of two limits, where 0 means none.
func tighter(a, b int) int {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (p *peer) fits(size int) bool {
	return p.maxPacket == 0 || size <= p.maxPacket
}

func (p *peer) takes(pub *packet.Publish) bool {
	return p.fits(pub.Size(p.version)) && (!pub.Retain || !p.noRetain)
}

func (p *peer) sendAck(kind packet.Type, id packet.ID, code packet.Code) {
	ack := packet.Ack{Type: kind, ID: id, Code: code}
	p.out = ack.Append(p.out, p.version)
}

// acknowledge answers a PUBLISH. Only 5.0 carries the code.
func (p *peer) acknowledge(qos packet.QoS, id packet.ID, code packet.Code) {
	switch qos {
	case 1:
		p.sendAck(packet.PUBACK, id, code)
	case 2:
		p.sendAck(packet.PUBREC, id, code)
	}
}

func (p *peer) sendDisconnect(code packet.Code, props packet.Properties) {
	goodbye := packet.Disconnect{Code: code, Properties: props}
	p.out = goodbye.Append(p.out, p.version)
}

func (s *Session) hangUp(p *peer, why string, byPeer bool) {
	s.outbox.flush(p)
	s.outbox.do(Close{Conn: p.conn, Why: why, ByPeer: byPeer})
}
