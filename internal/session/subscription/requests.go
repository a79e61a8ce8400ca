package subscription

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The device is no longer read once so many requests wait, or requests of so much memory.
const (
	MaxRequests      = 64
	maxRequestMemory = 1 << 20
)

// In one SUBSCRIBE, the filters beyond the session's limit and beyond minJudged fail without being
// judged, which would hold other clients up.
const minJudged = 10_000

// Request is a device's SUBSCRIBE or UNSUBSCRIBE. It is not stored.
type Request struct {
	protocol.Request
	// Device gets the answer, unless that connection has ended by then.
	Device *outbox.Conn
	// Barrier is the key of the first of the device's messages that came behind the request.
	Barrier uint64
	// Deadline is when it stops waiting for the broker.
	Deadline time.Time
	// Unraisable says that the broker has refused a filter at a QoS above the device's.
	Unraisable bool

	memory int
}

// Judge returns the failure code for a filter that the operator's policy refuses. others is how
// many other filters the session has.
type Judge func(filter packet.Subscription, others int) packet.Code

// Requests wait to be served in turn.
type Requests struct {
	set     *Set
	waiting []*Request
	// memory is that of the waiting ones, and room the limit for Memory; 0 for none.
	memory, room int
}

// NewRequests returns none, for the session that has set.
func NewRequests(set *Set) Requests { return Requests{set: set} }

// Memory returns about how many bytes the set and the requests take.
func (rs *Requests) Memory() int { return memoryOf(len(rs.set.byFilter), rs.set.bytes) + rs.memory }

// memoryOf counts a filter's text three times: as it is, as a key, and in the index.
func memoryOf(filters, bytes int) int {
	const overhead = 256
	return filters*overhead + 3*bytes
}

// SetRoom has new filters refused that would take Memory over bytes. 0 sets no limit.
func (rs *Requests) SetRoom(bytes int) { rs.room = bytes }

func (rs *Requests) hasRoom(r *Request, size int) bool {
	return rs.room == 0 || rs.Memory()+r.memory+memoryOf(1, size) <= rs.room
}

// Full reports whether no further request may be taken.
func (rs *Requests) Full() bool {
	return len(rs.waiting) >= MaxRequests || rs.memory >= maxRequestMemory
}

// Subscribe fills r from p, and queues it. Filters that the judge or the limits refuse have their codes at once.
func (rs *Requests) Subscribe(r *Request, p *packet.Subscribe, judge Judge) {
	set := rs.set
	pending, size := rs.pending()
	r.Kind, r.ID, r.Properties = packet.SUBSCRIBE, p.ID, p.Properties
	for i, asked := range p.Subscriptions {
		known, need := set.get(asked.Filter) != nil, len(asked.Filter)+len(p.Properties)
		others := set.Len() + pending
		if set.Active(asked.Filter) != nil {
			others--
		}
		code := packet.Success
		judged := i < max(set.limit, minJudged)
		if judged {
			code = judge(asked, others)
		}
		switch {
		case code.Failed():
		case size+need > maxFilterBytes || !judged || len(r.Open) >= set.limit || !known && !set.hasRoom(size+need, pending):
			code = packet.QuotaExceeded
			set.out.NoteTopic(notice.TooManyFilters, asked.Filter)
		case known:
			size += need
		case !rs.hasRoom(r, need):
			code = packet.QuotaExceeded
			set.out.NoteTopic(notice.FilterBudget, asked.Filter)
		default:
			size, pending = size+need, pending+1
		}
		asked.QoS = min(asked.QoS, 2)
		r.add(asked, code, need)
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
		r.add(packet.Subscription{Filter: filter}, code, len(filter))
	}
	rs.add(r)
}

func (r *Request) add(filter packet.Subscription, code packet.Code, size int) {
	if r.memory++; !code.Failed() {
		r.memory += memoryOf(1, size)
	}
	r.Add(filter, code)
}

func (rs *Requests) add(r *Request) {
	r.Detach()
	rs.memory += r.memory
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
	rs.memory -= r.memory
	rs.set.out.Charge(r.Device.Send(r.Answer(nil)))
	if rs.waiting = rs.waiting[1:]; len(rs.waiting) == 0 {
		rs.waiting = nil
	}
}

// Clear forgets all, unanswered.
func (rs *Requests) Clear() { rs.waiting, rs.memory = nil, 0 }
