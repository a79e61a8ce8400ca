package subscription

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// MaxRequests is how many requests may wait before the device is no longer read.
const MaxRequests = 64

// Request is a device's SUBSCRIBE or UNSUBSCRIBE. It is not stored.
type Request struct {
	protocol.Request
	// Device gets the answer, unless that connection has ended by then.
	Device *outbox.Conn
	// Barrier is the key of the first of the device's messages that came behind the request.
	Barrier uint64
	// Deadline is when it stops waiting for the broker.
	Deadline time.Time
}

// Judge returns the failure code for a filter that the operator's policy refuses. others is how
// many other filters the session has.
type Judge func(filter packet.Subscription, others int) packet.Code

// Requests wait to be served in turn.
type Requests struct {
	set     *Set
	waiting []*Request
}

// NewRequests returns none, for the session that has set.
func NewRequests(set *Set) Requests { return Requests{set: set} }

// Subscribe fills r from p, and queues it. Filters that the judge or the limits refuse have their codes at once.
func (rs *Requests) Subscribe(r *Request, p *packet.Subscribe, judge Judge) {
	set := rs.set
	pending, size := rs.pending()
	r.Kind, r.ID, r.Properties = packet.SUBSCRIBE, p.ID, p.Properties
	for _, asked := range p.Subscriptions {
		known, need := set.get(asked.Filter) != nil, len(asked.Filter)+len(p.Properties)
		others := set.Len() + pending
		if set.Active(asked.Filter) != nil {
			others--
		}
		code := judge(asked, others)
		switch {
		case code.Failed():
		case size+need > maxFilterBytes || len(r.Open) >= set.limit || !known && !set.hasRoom(size+need, pending):
			code = packet.QuotaExceeded
			set.out.NoteTopic(notice.TooManyFilters, asked.Filter)
		case known:
			size += need
		default:
			size, pending = size+need, pending+1
		}
		asked.QoS = min(asked.QoS, 2)
		r.Add(asked, code)
	}
	rs.add(r)
}

// Unsubscribe fills r from p, and queues it.
func (rs *Requests) Unsubscribe(r *Request, p *packet.Unsubscribe) {
	_, size := rs.pending()
	r.Kind, r.ID = packet.UNSUBSCRIBE, p.ID
	for _, filter := range p.Filters {
		code := packet.Success
		if size += len(filter); size > 2*maxFilterBytes || len(r.Open) >= rs.set.limit {
			code = packet.UnspecifiedError
			rs.set.out.NoteTopic(notice.TooManyFilters, filter)
		}
		r.Add(packet.Subscription{Filter: filter}, code)
	}
	rs.add(r)
}

func (rs *Requests) add(r *Request) {
	r.Detach()
	rs.waiting = append(rs.waiting, r)
}

// pending returns how many open filters would be new subscriptions, and the size of all open ones.
func (rs *Requests) pending() (filters, size int) {
	for _, r := range rs.waiting {
		for _, f := range r.Open {
			size += len(f.Filter) + len(r.Properties)
			if r.Kind == packet.SUBSCRIBE && rs.set.get(f.Filter) == nil {
				filters++
			}
		}
	}
	return filters, size
}

// Waiting returns the requests, oldest first. The slice is not the caller's.
func (rs *Requests) Waiting() []*Request { return rs.waiting }

// First returns the request whose turn it is, or nil.
func (rs *Requests) First() *Request {
	if len(rs.waiting) == 0 {
		return nil
	}
	return rs.waiting[0]
}

// AnswerFirst ends the first request, which has no open filter left.
func (rs *Requests) AnswerFirst() {
	r := rs.waiting[0]
	rs.set.out.Charge(r.Device.Send(r.Answer(nil)))
	if rs.waiting = rs.waiting[1:]; len(rs.waiting) == 0 {
		rs.waiting = nil
	}
}

// Clear forgets all, unanswered.
func (rs *Requests) Clear() { rs.waiting = nil }
