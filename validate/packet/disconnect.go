package packet

// Disconnect is a DISCONNECT packet. It is empty before 5.0.
type Disconnect struct {
	Code       Code
	Properties Properties
}

// Parse reads a DISCONNECT.
func (p *Disconnect) Parse(frame []byte, v Version) error {
	var r reader
	r.open(frame, DISCONNECT, DISCONNECT)
	p.Code, p.Properties = r.outcome(v)
	return r.close()
}

// Append appends the packet in its shortest form, leaving out what v does not have.
func (p *Disconnect) Append(dst []byte, v Version) []byte {
	dst = appendHeader(dst, DISCONNECT, 0, outcomeSize(p.Code, p.Properties, v))
	return appendOutcome(dst, p.Code, p.Properties, v)
}
