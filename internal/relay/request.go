package relay

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// requestTimeout is how long the broker has to answer one part of a request.
const requestTimeout = time.Minute

// request is a SUBSCRIBE or UNSUBSCRIBE that does not reach the broker as the client sent it, or
// whose answer counts toward a limit. Its parts go out one after another under the client's own
// identifier, and the client's later frames wait, so that none overtakes a part.
type request struct {
	protocol.Request
	inFlight int // how many of the open filters are in the current part
}

func (q *request) answeredBy(kind packet.Type, id packet.ID) bool {
	return q != nil && q.Kind == kind && q.ID == id
}

// alterSubscribe reports false if the SUBSCRIBE and its answer can pass as they are.
func (r *Relay) alterSubscribe(p *packet.Subscribe, out *Output) bool {
	q := protocol.Request{Kind: packet.SUBSCRIBE, ID: p.ID, Properties: p.Properties}
	altered := r.peer.Limits().MaxSubscriptions > 0 && len(p.Subscriptions) > 0
	for _, s := range p.Subscriptions {
		code := r.peer.JudgeFilter(s, func(limit int64) bool { return r.subscriptions.Add(s.Filter, limit) })
		if highest := out.limits.MaxQoS; highest < 2 && s.QoS > highest {
			s.QoS, altered = highest, true
		}
		altered = altered || code.Failed()
		q.Add(s, code)
	}
	if !altered && !tooMany(len(q.Open), out) {
		return false
	}
	r.startRequest(q, out)
	return true
}

// alterUnsubscribe reports false if the UNSUBSCRIBE and its answer can pass as they are.
func (r *Relay) alterUnsubscribe(p *packet.Unsubscribe, out *Output) bool {
	for _, filter := range p.Filters {
		r.subscriptions.Remove(filter)
	}
	if !tooMany(len(p.Filters), out) {
		return false
	}
	q := protocol.Request{Kind: packet.UNSUBSCRIBE, ID: p.ID, Properties: p.Properties}
	for _, filter := range p.Filters {
		q.Add(packet.Subscription{Filter: filter}, packet.Success)
	}
	r.startRequest(q, out)
	return true
}

func tooMany(filters int, out *Output) bool {
	return out.limits.MaxFilters > 0 && filters > out.limits.MaxFilters
}

func (r *Relay) startRequest(q protocol.Request, out *Output) {
	q.Detach()
	r.request = &request{Request: q}
	r.continueRequest(nil, nil, out)
}

// continueRequest takes the broker's answer to the current part, and sends the next part or, after
// the last, the merged answer.
func (r *Relay) continueRequest(codes []packet.Code, properties packet.Properties, out *Output) {
	q := r.request
	for i := range q.inFlight {
		code := packet.UnspecifiedError
		if i < len(codes) {
			code = codes[i]
		}
		if q.Kind == packet.SUBSCRIBE && code.Failed() {
			r.subscriptions.Remove(q.Open[0].Filter)
		}
		q.SettleFirst(code)
	}
	if len(q.Open) == 0 {
		r.request, r.answerDue = nil, 0
		r.answer(q, properties, out)
		return
	}
	// No part is larger than the client's packet, which the validator has measured.
	part := q.NextPart(protocol.PartLimits{MaxFilters: out.limits.MaxFilters})
	q.inFlight, r.answerDue = len(part.Filters), out.now.Add(requestTimeout)
	r.send(broker, part.Packet(q.ID), out)
}

// answer sends the merged answer, without the broker's remarks if the client has no room for them
// (MQTT-3.9.2-1, MQTT-3.9.2-2). A client that cannot take even the codes would wait for ever.
func (r *Relay) answer(q *request, remarks packet.Properties, out *Output) {
	for _, properties := range [...]packet.Properties{remarks, nil} {
		if answer := q.Answer(properties); protocol.Fits(answer.Append(nil, packet.V5), r.maxSize) {
			r.send(client, answer, out)
			return
		}
	}
	r.Close(packet.PacketTooLarge, gate.ByWall, "the answer to the "+q.Kind.String()+" is above the client's Maximum Packet Size", out)
}
