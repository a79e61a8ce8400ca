// Package relay carries one client's frames to a broker connection of its own, and back.
//
// Relay is a step from bytes in to bytes out, which knows no socket and is told the time. A Pair
// runs one between two connections.
package relay

import (
	"bytes"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	client = validate.FromClient
	broker = validate.FromBroker
)

// Upstream says what the broker can take at present.
type Upstream interface {
	Limits() upstream.Limits
}

// Opening is a client whose CONNECT its Peer has checked and permitted.
type Opening struct {
	Peer     *gate.Peer
	Upstream Upstream
	// Frame is the CONNECT to send to the broker, and Connect its decoded form.
	Frame   []byte
	Connect *packet.Connect
	// Deadline is when the broker's CONNACK is overdue.
	Deadline wire.Instant
	// Sent says that the broker has the CONNECT already.
	Sent bool

	wake func() // has Woken called; without it, payloads are tested in the step
}

// Relay is the state of one relayed connection. It is not locked.
type Relay struct {
	peer     *gate.Peer
	upstream Upstream
	maxSize  int            // the client's Maximum Packet Size, or 0
	will     *rules.Message // nil once the broker has none to publish

	wake func()

	acks          [2]ackQueue // by who sent the messages
	request       *request    // the client is not read until it is answered
	subscriptions guard.Subscriptions
	window        windowShare

	silence    protocol.KeepAlive[wire.Instant]
	toldBroker wire.Instant // last bytes to the broker
	answerDue  wire.Instant // of the CONNACK, or of the request's answer
	slowUntil  wire.Instant // the client is not read, for its rate
	ownPings   uint32       // PINGRESPs that are not for the client

	excusedUntil [2]wire.Instant // by side: it is not overdue before this

	toldKeepAlive uint16 // seconds; 0 unless mqttwall's CONNACK had a Server Keep Alive

	enhancedAuth bool
	early        bool // a frame waits for the CONNACK
	congested    bool
	unfinished   bool // part of a frame has come from the client, and the rest may wait for memory
	brokerUnread bool
	testing      [2]bool // by side: its next frame waits for a payload test
	ended        bool
	brokerLeft   bool // it was the broker that ended it
	willDue      bool // it has ended, but the broker's side stays open until the will is judged
}

// Open begins with the CONNECT.
func (r *Relay) Open(o Opening, now wire.Instant, out *Output) {
	*r = Relay{peer: o.Peer, upstream: o.Upstream, wake: o.wake, toldBroker: now, answerDue: o.Deadline, maxSize: protocol.MaxPacketSize(o.Connect)}
	r.silence.Heard(now)
	_, r.enhancedAuth = o.Connect.Properties.Bytes(packet.AuthenticationMethod)
	if o.Connect.Will != nil {
		will := gate.WillOf(o.Connect.Will)
		will.Topic, will.Payload = bytes.Clone(will.Topic), bytes.Clone(will.Payload)
		r.will = &will
	}
	if !o.Sent {
		out.to(broker).add(o.Frame)
	}
}

// Receive takes the unconsumed bytes from one side, and returns how many it has consumed. The
// Output may point into data.
func (r *Relay) Receive(from validate.Direction, data []byte, now wire.Instant, out *Output) (consumed int) {
	// The limits are read for each step, so that a reload binds live connections.
	out.limits = r.upstream.Limits()
	out.limits.MaxPacketSize = r.peer.SetUpstreamLimit(out.limits.MaxPacketSize)
	out.now = now
	if from == client {
		r.silence.Heard(now)
	}
	for consumed < len(data) && !r.ended {
		rest := data[consumed:]
		if from == client && r.mustWait(packet.Type(rest[0]>>4)) || r.waitsForTest(from, rest) || from == client && r.window.mustWait(rest[0]) {
			break
		}
		if r.peer.Next(from, rest, &out.frame) == validate.NeedMore {
			break
		}
		consumed += r.act(&out.frame, rest, out)
	}
	if from == client {
		r.unfinished = consumed < len(data)
		r.window.giveBackUnused()
	}
	r.window.settle()
	r.finishStep(out)
	return consumed
}

// finishStep keeps the two clocks that keep-alive runs on.
func (r *Relay) finishStep(out *Output) {
	if len(out.Bytes(broker)) > 0 {
		r.toldBroker = out.now
	}
	r.silence.SetReading(r.ReadsClient(), out.now)
}

// ReadsClient reports whether the client's bytes are wanted. When that turns true, those left
// unconsumed must be offered again. While it is false, the client's keep-alive is suspended.
func (r *Relay) ReadsClient() bool {
	return !r.early && !r.congested && r.request == nil && r.slowUntil == 0 && !r.window.waits && !r.testing[client]
}

// ReadsBroker is ReadsClient for the broker's bytes.
func (r *Relay) ReadsBroker() bool { return !r.testing[broker] && !r.ended }

// waitsForTest reports whether the first frame of input has to wait until the gate wakes the relay.
func (r *Relay) waitsForTest(from validate.Direction, input []byte) bool {
	// A DISCONNECT with a reason may leave the will in force.
	if from == client && r.will != nil && packet.Type(input[0]>>4) == packet.DISCONNECT && len(input) > 1 && input[1] > 0 {
		r.testing[from] = !r.peer.ReadyToLeave(*r.will, r.wake)
	} else {
		r.testing[from] = !r.peer.ReadyForFrame(from, input, r.wake)
	}
	return r.testing[from]
}

// Woken says that a payload test has got further. Both sides are offered again, and one whose test
// is still under way waits on.
func (r *Relay) Woken(out *Output) {
	r.testing = [2]bool{}
	if r.willDue {
		r.settleWill(out)
	}
}

// SetCongested says whether what the client has caused to be written is piling up.
func (r *Relay) SetCongested(congested bool, now wire.Instant) {
	r.congested = congested
	r.silence.SetReading(r.ReadsClient(), now)
}

// Starved says that one side's frame waits for memory.
func (r *Relay) Starved(side validate.Direction) { r.peer.Starved(side) }

// mustWait reports whether the client's next frame has to wait.
func (r *Relay) mustWait(next packet.Type) bool {
	if r.peer.Protocol.Connected() {
		return r.request != nil || r.slowUntil != 0
	}
	r.early = next != packet.AUTH && (!r.enhancedAuth || next != packet.DISCONNECT && !r.closesOnEarlyFrame())
	return r.early || r.slowUntil != 0
}

var authPending, _ = validate.Lookup("auth.pending")

// closesOnEarlyFrame reports whether the validator ends a client that does not wait for its
// authentication to finish. If it does not, the frame waits like any other.
func (r *Relay) closesOnEarlyFrame() bool {
	return r.peer.Protocol.Raise(authPending, client, "").Action == validate.ActionClose
}

// act carries out the verdict on f, which is the first frame of input, and returns how much of that it has consumed.
func (r *Relay) act(f *validate.Frame, input []byte, out *Output) (consumed int) {
	switch {
	case f.Verdict == validate.Close:
		out.to(client).add(protocol.IfFits(f.Reply, r.maxSize))
		r.end(gate.ByWall, gate.WhyClosed(f), out)
	case f.From == client && !r.withinRate(f, out):
	case f.Verdict == validate.Drop:
		r.withhold(f, packet.Success, out)
	case f.Header.Type == packet.PUBLISH:
		return f.Size + r.publish(f, input, out)
	case f.Header.Type == packet.PUBACK, f.Header.Type == packet.PUBREC:
		r.acknowledge(f, input, out)
	case f.From == client:
		r.controlFromClient(f, input, out)
	default:
		r.controlFromBroker(f, input, out)
	}
	return f.Size
}

func (r *Relay) withinRate(f *validate.Frame, out *Output) bool {
	wait, code := r.peer.Throttle(f, out.now)
	if code != packet.Success {
		r.Close(code, gate.ByWall, "the client sends faster than it may", out)
		return false
	}
	if wait > 0 {
		r.slowUntil = out.now.Add(wait)
	}
	return true
}

// Close ends the relay, and tells the client the 5.0 reason in whatever way its version allows.
func (r *Relay) Close(reason packet.Code, by gate.Party, why string, out *Output) {
	if !r.ended {
		if reason == packet.ServerShuttingDown {
			r.wake = nil // the broker's side is about to be closed, with the will judged or not
		}
		out.to(client).add(protocol.IfFits(r.peer.Protocol.AppendClose(nil, reason), r.maxSize))
		r.end(by, why, out)
	}
}

// Lost says that the connection to one side is gone.
func (r *Relay) Lost(side validate.Direction, by gate.Party, why string, out *Output) {
	switch {
	case r.ended:
	case side == broker && !r.peer.Protocol.Connected():
		r.Close(packet.ServerUnavailable, by, why+", before its CONNACK", out)
	default:
		r.end(by, why, out)
	}
}

// end sends the broker no DISCONNECT, so that the will fires, unless a reload or a block has denied it.
func (r *Relay) end(by gate.Party, why string, out *Output) {
	r.peer.StopWaiting()
	if by != gate.ByBroker && r.peer.Protocol.Connected() && r.will != nil {
		r.settleWill(out)
	}
	r.ended = true
	r.brokerLeft = by == gate.ByBroker
	r.window.leave()
	r.peer.Ended(by, why)
}

func (r *Relay) settleWill(out *Output) {
	r.willDue = false // also if the test panics
	if r.willDue = !r.peer.ReadyToLeave(*r.will, r.wake); !r.willDue && r.willDenied() {
		r.send(broker, new(packet.Disconnect), out)
	}
}

func (r *Relay) willDenied() bool { return r.will != nil && !r.peer.MayLeave(*r.will) }

// send adds a packet of mqttwall's own making, and has the validator note it.
func (r *Relay) send(side validate.Direction, p protocol.Packet, out *Output) {
	to := out.to(side)
	before := to.buffer()
	after := p.Append(before, r.peer.Protocol.Version())
	to.set(after)
	r.peer.Made(side.Reverse(), after[len(before):])
}
