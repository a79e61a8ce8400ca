package relay

import (
	"bytes"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// requestTimeout is how long the broker has to answer one part of a request.
const requestTimeout = time.Minute

// request is a SUBSCRIBE or UNSUBSCRIBE that does not reach the broker as the client sent it, or
// whose answer counts toward a limit. Its parts go out one after another under the client's own
// identifier, and the client's later frames wait, so that none overtakes a part.
type request struct {
	kind       packet.Type
	id         packet.ID
	properties packet.Properties
	codes      []packet.Code // the answer, one for each of the client's filters
	open       []openFilter  // those that the broker has yet to answer
	inFlight   int           // how many of them are in the current part
}

type openFilter struct {
	packet.Subscription
	place int // in codes
}

func (q *request) answeredBy(kind packet.Type, id packet.ID) bool {
	return q != nil && q.kind == kind && q.id == id
}

// alterSubscribe reports false if the SUBSCRIBE and its answer can pass as they are.
func (r *Relay) alterSubscribe(p *packet.Subscribe, out *Output) bool {
	q := request{kind: packet.SUBSCRIBE, id: p.ID, properties: p.Properties, codes: make([]packet.Code, len(p.Subscriptions))}
	limit := r.peer.Limits().MaxSubscriptions
	altered := limit > 0 && len(p.Subscriptions) > 0
	for i, s := range p.Subscriptions {
		switch {
		case !r.peer.MaySubscribe(s):
			q.codes[i], altered = packet.NotAuthorized, true
		case !r.subscriptions.Add(s.Filter, limit):
			r.peer.RefuseSubscription(s.Filter)
			q.codes[i] = packet.QuotaExceeded
		default:
			if highest := out.limits.MaxQoS; highest < 2 && s.QoS > highest {
				s.QoS, altered = highest, true
			}
			q.open = append(q.open, openFilter{s, i})
		}
	}
	if !altered && !tooMany(len(q.open), out) {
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
	q := request{kind: packet.UNSUBSCRIBE, id: p.ID, properties: p.Properties, codes: make([]packet.Code, len(p.Filters))}
	for i, filter := range p.Filters {
		q.open = append(q.open, openFilter{packet.Subscription{Filter: filter}, i})
	}
	r.startRequest(q, out)
	return true
}

func tooMany(filters int, out *Output) bool {
	return out.limits.MaxFilters > 0 && filters > out.limits.MaxFilters
}

// startRequest takes a request that still points into its frame.
func (r *Relay) startRequest(q request, out *Output) {
	q.properties = bytes.Clone(q.properties)
	for i := range q.open {
		q.open[i].Filter = bytes.Clone(q.open[i].Filter)
	}
	r.request = &q
	r.continueRequest(nil, nil, out)
}

// continueRequest takes the broker's answer to the current part, and sends the next part or, after
// the last, the merged answer.
func (r *Relay) continueRequest(codes []packet.Code, properties packet.Properties, out *Output) {
	q := r.request
	for i, filter := range q.open[:q.inFlight] {
		code := packet.UnspecifiedError
		if i < len(codes) {
			code = codes[i]
		}
		q.codes[filter.place] = code
		if q.kind == packet.SUBSCRIBE && code.Failed() {
			r.subscriptions.Remove(filter.Filter)
		}
	}
	q.open = q.open[q.inFlight:]
	if q.inFlight = len(q.open); q.inFlight == 0 {
		r.request, r.answerDue = nil, 0
		r.send(client, q.answer(properties), out)
		return
	}
	if tooMany(q.inFlight, out) {
		q.inFlight = out.limits.MaxFilters
	}
	r.answerDue = out.now.Add(requestTimeout)
	r.send(broker, q.part(), out)
}

func (q *request) part() appender {
	if q.kind == packet.SUBSCRIBE {
		p := &packet.Subscribe{ID: q.id, Properties: q.properties}
		for _, filter := range q.open[:q.inFlight] {
			p.Subscriptions = append(p.Subscriptions, filter.Subscription)
		}
		return p
	}
	p := &packet.Unsubscribe{ID: q.id, Properties: q.properties}
	for _, filter := range q.open[:q.inFlight] {
		p.Filters = append(p.Filters, filter.Filter)
	}
	return p
}

func (q *request) answer(properties packet.Properties) appender {
	if q.kind == packet.SUBSCRIBE {
		return &packet.Suback{ID: q.id, Properties: properties, Codes: q.codes}
	}
	return &packet.Unsuback{ID: q.id, Properties: properties, Codes: q.codes}
}
