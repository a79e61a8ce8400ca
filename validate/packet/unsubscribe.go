package packet

import "slices"

// Unsubscribe is an UNSUBSCRIBE packet.
type Unsubscribe struct {
	ID         ID
	Properties Properties
	Filters    [][]byte
}

// Parse reads an UNSUBSCRIBE.
func (p *Unsubscribe) Parse(frame []byte, v Version) error {
	var r reader
	r.open(frame, UNSUBSCRIBE, UNSUBSCRIBE)
	*p = Unsubscribe{ID: r.id()}
	p.Properties = r.properties(v)
	p.Filters = slices.Grow(p.Filters, r.countFilters(0))
	for r.more() {
		if filter := r.prefixed("topic filter"); r.err == nil {
			p.Filters = append(p.Filters, filter)
		}
	}
	return r.close()
}

// Append appends the packet, leaving out what v does not have.
func (p *Unsubscribe) Append(dst []byte, v Version) []byte {
	length := 2 + propertiesSize(p.Properties, v)
	for _, filter := range p.Filters {
		length += 2 + len(filter)
	}
	dst = appendHeader(dst, UNSUBSCRIBE, UNSUBSCRIBE.Flags(), length)
	dst = appendProperties(appendID(dst, p.ID), p.Properties, v)
	for _, filter := range p.Filters {
		dst = appendPrefixed(dst, filter)
	}
	return dst
}
