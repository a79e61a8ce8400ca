package session

import (
	"bytes"
	"math"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxRequests is how many requests may wait before the device is no longer read.
const maxRequests = 64

// request is a device's SUBSCRIBE or UNSUBSCRIBE. Requests are served in turn.
type request struct {
	kind  packet.Type
	conn  ConnID
	id    packet.ID
	codes []packet.Code
	// open are the filters that have no code yet.
	open []*wish
	// barrier is the first of the device's publishes that came behind the request.
	barrier  uint64
	deadline time.Time
}

// wish is one filter of a request.
type wish struct {
	*subscription
	index          int
	retainHandling uint8
	sent           bool // the broker may have acted on it
}

func (s *Session) newRequest(kind packet.Type, id packet.ID, filters int) *request {
	r := &request{
		kind: kind, conn: s.device.conn, id: id, codes: make([]packet.Code, filters),
		barrier: s.toBroker.tail, deadline: s.now.Add(s.settings.SubscribeWait),
	}
	s.requests = append(s.requests, r)
	return r
}

// wished returns the number and size of the filters that wait to become subscriptions.
func (s *Session) wished() (filters, size int) {
	for _, r := range s.requests {
		for _, w := range r.open {
			size += w.size()
			if r.kind == packet.SUBSCRIBE && s.subscriptions.get(w.Filter) == nil {
				filters++
			}
		}
	}
	return filters, size
}

func (s *Session) deviceSubscribes(frame []byte) error {
	var p packet.Subscribe
	if err := p.Parse(frame, s.device.version); err != nil {
		return err
	}
	pending, size := s.wished()
	r := s.newRequest(packet.SUBSCRIBE, p.ID, len(p.Subscriptions))
	props := packet.Properties(bytes.Clone(p.Properties))
	for i, asked := range p.Subscriptions {
		known := s.subscriptions.get(asked.Filter) != nil
		others := len(s.subscriptions.byFilter) - s.subscriptions.leaving + pending
		if s.subscriptions.active(asked.Filter) != nil {
			others--
		}
		if r.codes[i] = s.device.judge.Subscribe(asked, others); r.codes[i].Failed() {
			continue
		}
		need := len(asked.Filter) + len(props)
		if size+need > maxFilterBytes || len(r.open) >= s.settings.MaxSubscriptions || !known && !s.roomFor(size+need, pending) {
			r.codes[i] = packet.QuotaExceeded
			s.notify(causeTooManyFilters, asked.Filter, 1)
			continue
		}
		if size += need; !known {
			pending++
		}
		r.open = append(r.open, &wish{index: i, retainHandling: asked.RetainHandling, subscription: &subscription{
			Filter: bytes.Clone(asked.Filter), QoS: min(asked.QoS, 2), Properties: props,
			NoLocal: asked.NoLocal, RetainAsPublished: asked.RetainAsPublished,
		}})
	}
	s.advanceRequests()
	return nil
}

func (s *Session) deviceUnsubscribes(frame []byte) error {
	var p packet.Unsubscribe
	if err := p.Parse(frame, s.device.version); err != nil {
		return err
	}
	_, size := s.wished()
	r := s.newRequest(packet.UNSUBSCRIBE, p.ID, len(p.Filters))
	for i, filter := range p.Filters {
		if size += len(filter); size > 2*maxFilterBytes || len(r.open) >= s.settings.MaxSubscriptions {
			r.codes[i] = packet.UnspecifiedError
			s.notify(causeTooManyFilters, filter, 1)
			continue
		}
		r.open = append(r.open, &wish{index: i, subscription: &subscription{Filter: bytes.Clone(filter), Leaving: true}})
	}
	s.advanceRequests()
	return nil
}

// advanceRequests answers the requests that need not, or can no longer, wait for the broker.
func (s *Session) advanceRequests() {
	for len(s.requests) > 0 {
		r := s.requests[0]
		switch {
		case r.kind == packet.UNSUBSCRIBE:
			s.leave(r)
		case s.link != nil && s.link.exchange != nil && s.link.exchange.request == r:
			return
		case s.link == nil || s.link.deaf || s.due(r.deadline):
			s.answerAlone(r)
		}
		if len(r.open) > 0 {
			return
		}
		s.answer(r)
		if s.requests = s.requests[1:]; len(s.requests) == 0 {
			s.requests = nil
		}
	}
}

// leave stores an UNSUBSCRIBE as owed to the broker. A filter that is not known
// here is owed too: it may belong to a session that was adopted.
func (s *Session) leave(r *request) {
	for _, w := range r.open {
		if s.subscriptions.active(w.Filter) == nil {
			r.codes[w.index] = packet.NoSubscriptionExisted
		}
		s.oweUnsubscribe(w.Filter)
	}
	r.open = nil
}

func (s *Session) oweUnsubscribe(filter []byte) {
	subs := &s.subscriptions
	if old := subs.get(filter); old != nil && old.Leaving || old == nil && !s.roomFor(len(filter), 0) {
		return
	}
	sub := &subscription{Filter: filter, Leaving: true}
	subs.put(&s.outbox, sub)
	if s.link != nil {
		subs.unsynced = append(subs.unsynced, sub)
	}
}

// answerAlone grants again what the broker has granted before. A new filter
// fails once the request has waited long enough.
func (s *Session) answerAlone(r *request) {
	var open []*wish
	for _, w := range r.open {
		if old := s.subscriptions.active(w.Filter); old != nil {
			s.grant(r, w, min(w.QoS, old.Granted))
			if s.asksReplay(w) {
				s.forgetSeen() // the replay comes with the next link
			}
			if s.link != nil && !s.link.deaf {
				s.subscriptions.unsynced = append(s.subscriptions.unsynced, w.subscription)
			}
		} else if s.due(r.deadline) {
			r.codes[w.index] = packet.UnspecifiedError
			s.notify(causeSubscribeWait, w.Filter, 1)
			if w.sent {
				s.oweUnsubscribe(w.Filter)
			}
		} else {
			open = append(open, w)
		}
	}
	r.open = open
}

func (s *Session) grant(r *request, w *wish, qos packet.QoS) {
	r.codes[w.index] = packet.Code(qos)
	old := s.subscriptions.active(w.Filter)
	w.Granted = qos
	w.ReplayOwed = s.asksReplay(w) || old != nil && old.ReplayOwed
	s.subscriptions.put(&s.outbox, w.subscription)
}

func (s *Session) answer(r *request) {
	d := s.device
	switch {
	case d == nil || d.conn != r.conn:
	case r.kind == packet.SUBSCRIBE:
		suback := packet.Suback{ID: r.id, Codes: r.codes}
		d.out = suback.Append(d.out, d.version)
	default:
		unsuback := packet.Unsuback{ID: r.id, Codes: r.codes}
		d.out = unsuback.Append(d.out, d.version)
	}
	s.outbox.size += len(r.codes) + 4
}

// requestBarrier keeps a device's publishes behind the SUBSCRIBE that it sent
// before them, as it may expect their answers through that subscription.
func (s *Session) requestBarrier() uint64 {
	for _, r := range s.requests {
		if x := s.link.exchange; r.kind == packet.SUBSCRIBE && (x == nil || x.request != r || len(x.subs) < len(r.open)) {
			return r.barrier
		}
	}
	return math.MaxUint64
}

func (s *Session) requestDeadline() time.Time {
	if len(s.requests) == 0 || s.link != nil && s.link.exchange != nil && s.link.exchange.request == s.requests[0] {
		return time.Time{}
	}
	return s.requests[0].deadline
}
