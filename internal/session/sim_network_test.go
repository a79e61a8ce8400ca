package session_test

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// pipe is a connection between the machine and a client or the broker.
type pipe struct {
	verified   bool // by the edge
	conn       outbox.ConnID
	toBroker   bool
	brokerConn lenient.ConnID
	connect    *packet.Connect
	will       *message
	openedAt   int
	tap        *tap // nil once the other side has broken the protocol

	// Frames under way to the machine and from it, and whether a close follows them.
	inbound                   [][]byte
	outbound                  []*probe.Frame
	inboundEnds, outboundEnds bool
	// Which ends are done with it.
	machineGone, farGone bool
	// dialling waits for the broker's CONNACK; greeted has had the machine's.
	dialling, greeted bool

	// unanswered are the PUBLISH that the machine has taken, and not acknowledged.
	unanswered []taken
	aliases    topicAliases
}

func (p *pipe) String() string {
	if p.toBroker {
		return fmt.Sprint("broker#", p.conn)
	}
	return fmt.Sprintf("%s#%d", p.connect.Username, p.conn)
}

func (p *pipe) push(frame []byte) {
	if !p.inboundEnds {
		p.inbound = append(p.inbound, frame)
	}
}

func (w *world) open(conn outbox.ConnID, connect *packet.Connect, ours validate.Direction) *pipe {
	p := &pipe{conn: conn, connect: connect, openedAt: w.step, aliases: topicAliases{}, tap: newTap(ours, connect.Version), toBroker: ours == validate.FromClient}
	w.pipes, w.conns[conn] = append(w.pipes, p), p
	return p
}

// route puts the broker's answers on their way.
func (w *world) route(outputs []lenient.Output) {
	for _, out := range outputs {
		for _, p := range w.pipes {
			switch {
			case p.brokerConn != out.Conn:
			case out.Close:
				p.inboundEnds, p.farGone = true, true
			default:
				p.push(out.Data)
			}
		}
	}
	for _, routed := range w.broker.Routed {
		if routed.ClientID != "" {
			w.arrivedAtBroker(w.messageOf(routed.Payload, up), routed.QoS)
		}
	}
	w.broker.Routed, w.broker.Received = w.broker.Routed[:0], w.broker.Received[:0]
}

func (w *world) readable(p *pipe) bool {
	switch {
	case p.machineGone:
		return false
	case len(p.inbound) == 0:
		return p.inboundEnds
	}
	return p.dialling || w.machine.Wants(p.conn)
}

// read gives the machine what has come, some frames at a time.
func (w *world) read(p *pipe) {
	for more := true; more && w.readable(p); more = !w.oneIn(3) {
		if len(p.inbound) == 0 {
			w.log("%v has closed", p)
			w.lose(p)
			if p.dialling {
				w.machine.DialFailed(w.now, w.failedDial(p))
			} else {
				w.machine.Closed(w.now, p.conn)
			}
			break
		}
		frame := p.inbound[0]
		p.inbound = p.inbound[1:]
		if w.feed(p, frame); packet.Type(frame[0]>>4) == packet.CONNACK {
			break
		}
	}
	w.advance()
}

func (w *world) failedDial(p *pipe) protocol.Answer {
	if p.brokerConn != 0 && w.oneIn(2) {
		return protocol.HungUp
	}
	return pick(w, protocol.Unreachable, protocol.Unreachable, protocol.Silent, protocol.NotAsked)
}

func (w *world) feed(p *pipe, frame []byte) {
	f := &w.judged
	verdict := p.tap.conn.Next(p.tap.ours.Reverse(), frame, f)
	if verdict != validate.Forward {
		if !p.toBroker {
			w.fail("the validator refuses the device's % .12x: %v", frame, f.Violations[0].Check)
		}
		w.log("%v breaks the protocol: % .12x", p, frame)
		p.tap, p.inbound, p.inboundEnds = nil, nil, true
		w.machine.Abort(w.now, p.conn, packet.ProtocolError, "a violation")
		return
	}
	if w.tracing {
		w.log("%v -> %s", p, describe(split(f.Bytes, p.connect.Version)[0]))
	}
	w.noteTaken(p, f)
	if p.dialling {
		p.dialling = false
		w.machine.Connected(w.now, &f.Connack)
		return
	}
	w.machine.Receive(w.now, p.conn, f)
	clear(frame) // the driver reuses its buffer
}

// lose is the end of a connection at the machine's side.
func (w *world) lose(p *pipe) {
	p.machineGone, p.outboundEnds = true, true
	w.lostAt[p.direction()] = w.step
}

// deliver gives the other end what the machine has sent, some frames at a time.
func (w *world) deliver(p *pipe) {
	d := &w.device
	if len(p.outbound) == 0 {
		p.farGone, p.inboundEnds = true, true
		if p.toBroker {
			w.route(w.broker.Closed(p.brokerConn, w.now))
		} else if d.pipe == p {
			d.pipe = nil
		}
		return
	}
	n := 1 + w.rng.IntN(len(p.outbound))
	frames := p.outbound[:n]
	p.outbound = p.outbound[n:]
	var data []byte
	for _, f := range frames {
		if p.toBroker {
			data = append(data, f.Raw...)
		} else if d.pipe == p {
			w.deviceGets(f)
		}
	}
	if p.toBroker {
		w.route(w.broker.Receive(p.brokerConn, bytes.Clone(data), w.now))
	}
}

// move does one of the things that are under way, and reports whether there was any.
func (w *world) move() bool {
	w.pipes = slices.DeleteFunc(w.pipes, func(p *pipe) bool { return p.machineGone && p.farGone })
	moves := w.driverMoves(w.moves[:0])
	for _, p := range w.pipes {
		if w.readable(p) {
			moves = append(moves, move{(*world).read, p})
		}
		if !p.farGone && (len(p.outbound) > 0 || p.outboundEnds) {
			moves = append(moves, move{(*world).deliver, p})
		}
	}
	if w.moves = moves; len(moves) == 0 {
		return false
	}
	next := pick(w, moves...)
	next.do(w, next.pipe)
	return true
}

type move struct {
	do   func(*world, *pipe)
	pipe *pipe
}
