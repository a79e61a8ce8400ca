package protocol

import (
	"bytes"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Packet is any packet whose encoding depends on the version.
type Packet interface {
	Append(dst []byte, v packet.Version) []byte
}

// Request is a client's SUBSCRIBE or UNSUBSCRIBE that does not reach the broker as it came. Some
// of its filters are answered here, and the others go to the broker in parts that it can take. The
// client gets one answer, with the codes in the order of its filters.
type Request struct {
	Kind       packet.Type
	ID         packet.ID
	Properties packet.Properties
	// Open are the filters that have no code yet.
	Open []Filter

	codes []packet.Code
}

// Filter is one filter of a Request. That of an UNSUBSCRIBE has no options.
type Filter struct {
	packet.Subscription
	// Sent says that the broker may have acted on it.
	Sent bool

	place int
}

// Add takes the client's next filter. With a failure code it is answered, and otherwise open.
func (r *Request) Add(filter packet.Subscription, code packet.Code) {
	if !code.Failed() {
		r.Open = append(r.Open, Filter{Subscription: filter, place: len(r.codes)})
	}
	r.codes = append(r.codes, code)
}

// Detach copies whatever still points into the client's frame.
func (r *Request) Detach() {
	r.Properties = bytes.Clone(r.Properties)
	for i := range r.Open {
		r.Open[i].Filter = bytes.Clone(r.Open[i].Filter)
	}
}

// SettleFirst gives the first open filter its code.
func (r *Request) SettleFirst(code packet.Code) {
	r.codes[r.Open[0].place] = code
	r.Open = r.Open[1:]
}

// SettleEach gives a code to each open filter for which decide has one.
func (r *Request) SettleEach(decide func(*Filter) (code packet.Code, settled bool)) {
	open := r.Open[:0]
	for i := range r.Open {
		if code, settled := decide(&r.Open[i]); settled {
			r.codes[r.Open[i].place] = code
		} else {
			open = append(open, r.Open[i])
		}
	}
	r.Open = open
}

// NextPart returns as many of the open filters as share a packet, and marks them as sent. It
// returns none if the first is too large on its own.
func (r *Request) NextPart(limits PartLimits) Part {
	part := Part{Kind: r.Kind, Properties: r.Properties}
	for i := 0; i < len(r.Open) && part.Add(r.Open[i].Subscription, limits); i++ {
		r.Open[i].Sent = true
	}
	return part
}

// Answer returns the SUBACK or UNSUBACK, once no filter is open.
func (r *Request) Answer(properties packet.Properties) Packet {
	if r.Kind == packet.SUBSCRIBE {
		return &packet.Suback{ID: r.ID, Properties: properties, Codes: r.codes}
	}
	return &packet.Unsuback{ID: r.ID, Properties: properties, Codes: r.codes}
}

// PartLimits are what a broker takes in one SUBSCRIBE or UNSUBSCRIBE. A limit of 0 means none.
type PartLimits struct {
	MaxFilters, MaxPacketSize int
}

// Part is one SUBSCRIBE or UNSUBSCRIBE for the broker.
type Part struct {
	Kind       packet.Type
	Properties packet.Properties
	Filters    []packet.Subscription

	filterBytes int
}

// Add takes one more filter, and reports whether the limits left room for it.
func (p *Part) Add(filter packet.Subscription, limits PartLimits) bool {
	const headerSize, perFilter = 5 + 2 + 4, 2 + 1 // at most
	filterBytes := p.filterBytes + perFilter + len(filter.Filter)
	if limits.MaxFilters > 0 && len(p.Filters) >= limits.MaxFilters ||
		limits.MaxPacketSize > 0 && headerSize+len(p.Properties)+filterBytes > limits.MaxPacketSize {
		return false
	}
	p.Filters, p.filterBytes = append(p.Filters, filter), filterBytes
	return true
}

// Packet returns the part under a packet id.
func (p *Part) Packet(id packet.ID) Packet {
	if p.Kind == packet.SUBSCRIBE {
		return &packet.Subscribe{ID: id, Properties: p.Properties, Subscriptions: p.Filters}
	}
	unsubscribe := &packet.Unsubscribe{ID: id, Properties: p.Properties}
	for _, filter := range p.Filters {
		unsubscribe.Filters = append(unsubscribe.Filters, filter.Filter)
	}
	return unsubscribe
}
