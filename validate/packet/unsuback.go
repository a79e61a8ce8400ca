package packet

// Unsuback is an UNSUBACK packet.
type Unsuback struct {
	ID         ID
	Properties Properties
	Codes      []Code // one for each filter; 5.0 only
}

// Parse reads an UNSUBACK.
func (p *Unsuback) Parse(frame []byte, v Version) error {
	var r reader
	r.open(frame, UNSUBACK, UNSUBACK)
	*p = Unsuback{ID: r.id()}
	if v == V5 {
		p.Properties = r.properties(v)
		p.Codes = r.codes(nil)
	}
	return r.close()
}

// Append appends the packet, leaving out what v does not have.
func (p *Unsuback) Append(dst []byte, v Version) []byte {
	if v != V5 {
		return appendCodeList(dst, UNSUBACK, p.ID, nil, nil, v)
	}
	return appendCodeList(dst, UNSUBACK, p.ID, p.Properties, p.Codes, v)
}
