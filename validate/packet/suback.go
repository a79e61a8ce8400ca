package packet

// Suback is a SUBACK packet.
type Suback struct {
	ID         ID
	Properties Properties
	Codes      []Code // one for each subscription
}

// Parse reads a SUBACK.
func (p *Suback) Parse(frame []byte, v Version) error {
	var r reader
	r.open(frame, SUBACK, SUBACK)
	*p = Suback{ID: r.id()}
	p.Properties = r.properties(v)
	p.Codes = r.codes(nil)
	return r.close()
}

// Append appends the packet, leaving out what v does not have. Before 5.0 the
// only failure code is 0x80, so every failure is written as that.
func (p *Suback) Append(dst []byte, v Version) []byte {
	dst = appendCodeList(dst, SUBACK, p.ID, p.Properties, p.Codes, v)
	written := dst[len(dst)-len(p.Codes):]
	for i, code := range p.Codes {
		if v != V5 && code.Failed() {
			written[i] = byte(UnspecifiedError)
		}
	}
	return dst
}
