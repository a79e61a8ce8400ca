package packet

import "slices"

const (
	optionNoLocal           = 0x04
	optionRetainAsPublished = 0x08
	retainHandlingShift     = 4
)

// Subscribe is a SUBSCRIBE packet.
type Subscribe struct {
	ID            ID
	Properties    Properties
	Subscriptions []Subscription
}

// Subscription is one topic filter with its options. Only QoS exists before 5.0.
type Subscription struct {
	Filter            []byte
	QoS               QoS
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    uint8
}

// Parse reads a SUBSCRIBE.
func (p *Subscribe) Parse(frame []byte, v Version) error {
	var r reader
	r.open(frame, SUBSCRIBE, SUBSCRIBE)
	*p = Subscribe{ID: r.id()}
	p.Properties = r.properties(v)
	p.Subscriptions = slices.Grow(p.Subscriptions, r.countFilters(1))
	for r.more() {
		s := Subscription{Filter: r.prefixed("topic filter")}
		options := r.byte("subscription options")
		if r.err != nil {
			break
		}
		s.QoS = QoS(options & 3)
		if v == V5 {
			s.NoLocal = options&optionNoLocal != 0
			s.RetainAsPublished = options&optionRetainAsPublished != 0
			s.RetainHandling = options >> retainHandlingShift & 3
		}
		p.Subscriptions = append(p.Subscriptions, s)
	}
	return r.close()
}

// countFilters counts the whole filters that are left, each with extra bytes behind it. To grow
// a list of many thousands step by step would take longer than all the rest of their parsing.
func (r *reader) countFilters(extra int) (n int) {
	for rest := r.buf[r.pos:]; r.err == nil && len(rest) >= 2; n++ {
		size := 2 + int(rest[0])<<8 + int(rest[1]) + extra
		if size > len(rest) {
			break
		}
		rest = rest[size:]
	}
	return n
}

// Append appends the packet, leaving out what v does not have.
func (p *Subscribe) Append(dst []byte, v Version) []byte {
	length := 2 + propertiesSize(p.Properties, v)
	for _, s := range p.Subscriptions {
		length += 2 + len(s.Filter) + 1
	}
	dst = appendHeader(dst, SUBSCRIBE, SUBSCRIBE.Flags(), length)
	dst = appendProperties(appendID(dst, p.ID), p.Properties, v)
	for _, s := range p.Subscriptions {
		dst = append(appendPrefixed(dst, s.Filter), s.options(v))
	}
	return dst
}

func (s Subscription) options(v Version) byte {
	options := byte(s.QoS & 3)
	if v == V5 {
		options |= bit(s.NoLocal, optionNoLocal) | bit(s.RetainAsPublished, optionRetainAsPublished)
		options |= s.RetainHandling & 3 << retainHandlingShift
	}
	return options
}
