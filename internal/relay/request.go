package relay

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// requestTimeout is how long the broker has to answer one part of a request.
const requestTimeout = time.Minute

// batchSize is how many filters are judged in one step, so that a long list keeps nobody waiting.
const batchSize = 2048

// request is a SUBSCRIBE or UNSUBSCRIBE that does not reach the broker as the client sent it, or
// whose answer counts toward a limit. Its parts go out one after another under the client's own
// identifier, and the client's later frames wait, so that none overtakes a part.
type request struct {
	protocol.Request
	inFlight int // how many of the open filters are in the current part
	// batches are the filters that are still to be judged, as frames.
	batches [][]byte
	// batchDue is set while no answer of the broker's will bring the next step.
	batchDue wire.Instant
}

func (q *request) answeredBy(kind packet.Type, id packet.ID) bool {
	return q != nil && q.Kind == kind && q.ID == id
}

func (q *request) nextBatchDue() wire.Instant {
	if q == nil {
		return 0
	}
	return q.batchDue
}

// alterSubscribe reports false if the SUBSCRIBE and its answer can pass as they are.
func (r *Relay) alterSubscribe(p *packet.Subscribe, out *Output) bool {
	q := request{Request: protocol.Request{Kind: packet.SUBSCRIBE, ID: p.ID, Properties: p.Properties}}
	first := min(len(p.Subscriptions), batchSize)
	for batch := range slices.Chunk(p.Subscriptions[first:], batchSize) {
		q.batches = append(q.batches, (&packet.Subscribe{Subscriptions: batch}).Append(nil, packet.V5))
	}
	if altered := r.judgeFilters(&q, p.Subscriptions[:first], out); !altered && q.batches == nil && !tooMany(len(q.Open), out) {
		return false
	}
	r.startRequest(q, out)
	return true
}

func (r *Relay) judgeFilters(q *request, filters []packet.Subscription, out *Output) (altered bool) {
	altered = r.peer.Limits().MaxSubscriptions > 0 && len(filters) > 0
	_, identified := q.Properties.Uint(packet.SubscriptionIdentifier)
	for _, s := range filters {
		code := r.refuseIfLacking(s, identified, &out.limits)
		if !code.Failed() {
			code = r.peer.JudgeFilter(s, func(limit int64) bool { return r.subscriptions.Add(s.Filter, limit) })
		}
		if highest := out.limits.MaxQoS; highest < 2 && s.QoS > highest {
			s.QoS, altered = highest, true
		}
		altered = altered || code.Failed()
		q.Add(s, code)
	}
	return altered
}

// alterUnsubscribe reports false if the UNSUBSCRIBE and its answer can pass as they are.
func (r *Relay) alterUnsubscribe(p *packet.Unsubscribe, out *Output) bool {
	q := request{Request: protocol.Request{Kind: packet.UNSUBSCRIBE, ID: p.ID, Properties: p.Properties}}
	first := min(len(p.Filters), batchSize)
	for batch := range slices.Chunk(p.Filters[first:], batchSize) {
		q.batches = append(q.batches, (&packet.Unsubscribe{Filters: batch}).Append(nil, packet.V5))
	}
	r.removeFilters(&q, p.Filters[:first])
	if q.batches == nil && !tooMany(len(q.Open), out) {
		return false
	}
	r.startRequest(q, out)
	return true
}

func (r *Relay) removeFilters(q *request, filters [][]byte) {
	for _, filter := range filters {
		r.subscriptions.Remove(filter)
		q.Add(packet.Subscription{Filter: filter}, packet.Success)
	}
}

// openBatch takes the next batch into the request. mqttwall has encoded it, so it parses.
func (r *Relay) openBatch(q *request, out *Output) {
	batch := q.batches[0]
	q.batches = q.batches[1:]
	if q.Kind == packet.SUBSCRIBE {
		var p packet.Subscribe
		_ = p.Parse(batch, packet.V5)
		r.judgeFilters(q, p.Subscriptions, out)
	} else {
		var p packet.Unsubscribe
		_ = p.Parse(batch, packet.V5)
		r.removeFilters(q, p.Filters)
	}
}

func tooMany(filters int, out *Output) bool {
	return out.limits.MaxFilters > 0 && filters > out.limits.MaxFilters
}

func (r *Relay) startRequest(q request, out *Output) {
	q.Detach()
	r.request = &q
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
	// A step that has just judged the first batch leaves the second to the next.
	if len(q.Open) == 0 && len(q.batches) > 0 && (q.inFlight > 0 || q.batchDue != 0) {
		r.openBatch(q, out)
	}
	q.inFlight, q.batchDue = 0, 0
	if len(q.Open) == 0 && len(q.batches) > 0 {
		q.batchDue, r.answerDue = out.now, 0
		return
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
