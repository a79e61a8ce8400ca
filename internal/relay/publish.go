package relay

import (
	"fmt"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The names under which the upstream's limits are audited.
const (
	maxQoSRule  = "upstream.max_qos"
	maxWillRule = "upstream.max_will_size"
)

// publish returns the size of the repeats of f that it has passed on behind it.
func (r *Relay) publish(f *validate.Frame, input []byte, out *Output) (repeats int) {
	if f.From == client && !r.mayPublish(f, out) {
		return 0
	}
	if f.From == broker && f.Readable && !r.peer.MayReceive(gate.MessageOf(f)) {
		r.withhold(f, packet.Success, out)
		return 0
	}
	out.forward(f, input)
	if f.From == client {
		r.window.published()
	}
	if f.Readable && f.Publish.QoS > 0 {
		r.acks[f.From].expect(&f.Publish)
		r.sendDueAcks(f.From, out)
	} else if repeats = r.peer.SkipRepeats(f, input[f.Size:]); repeats > 0 {
		out.to(f.From.Reverse()).borrow(input[f.Size:], repeats)
	}
	return repeats
}

// mayPublish answers a client's message itself if that is not to reach the broker.
func (r *Relay) mayPublish(f *validate.Frame, out *Output) bool {
	if !f.Readable {
		return true // the gate has refused it if a rule needs to read it
	}
	switch r.peer.MayPublish(gate.MessageOf(f)) {
	case gate.Refuse:
		r.withhold(f, packet.NotAuthorized, out)
		return false
	case gate.Close:
		r.Close(packet.NotAuthorized, gate.ByWall, "a rule denies the client's message", out)
		return false
	case gate.Allow:
	}
	if highest := out.limits.MaxQoS; f.Publish.QoS > highest {
		// To acknowledge and drop it would lose the message.
		why := fmt.Sprintf("The PUBLISH has QoS %d; this broker's highest is %d.", f.Publish.QoS, highest)
		r.peer.Deny(packet.PUBLISH, maxQoSRule, gate.ActionClose, why)
		r.Close(packet.QoSNotSupported, gate.ByWall, why, out)
		return false
	}
	return true
}

// withhold answers f in its receiver's name, behind the answers still owed for earlier messages.
func (r *Relay) withhold(f *validate.Frame, code packet.Code, out *Output) {
	var room [8]byte
	answer := r.peer.Protocol.Withhold(room[:0], f, code)
	if len(answer) == 0 {
		return
	}
	var ack packet.Ack
	if ack.Parse(answer, r.peer.Protocol.Version()) != nil || ack.Type == packet.PUBCOMP {
		out.to(f.From).add(answer)
		return
	}
	r.acks[f.From].push(owedAck{id: ack.ID, kind: ack.Type, code: ack.Code, own: true})
	r.sendDueAcks(f.From, out)
}

// acknowledge forwards a PUBACK or PUBREC, with mqttwall's own in their places around it.
func (r *Relay) acknowledge(f *validate.Frame, input []byte, out *Output) {
	sender := f.From.Reverse()
	if sender == client {
		r.window.acknowledged()
	}
	if f.Readable {
		for _, overtaken := range r.acks[sender].settle(f.Ack.ID) {
			r.sendAck(sender, overtaken, out)
		}
	}
	out.forward(f, input)
	r.sendDueAcks(sender, out)
}

func (r *Relay) sendDueAcks(to validate.Direction, out *Output) {
	for {
		ack, due := r.acks[to].popDue()
		if !due {
			return
		}
		r.sendAck(to, ack, out)
	}
}

// sendAck needs no note to the validator, which Withhold has made.
func (r *Relay) sendAck(side validate.Direction, owed owedAck, out *Output) {
	ack, to := packet.Ack{Type: owed.kind, ID: owed.id, Code: owed.code}, out.to(side)
	to.set(ack.Append(to.buffer(), r.peer.Protocol.Version()))
}
