package packet

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP packet.
type Ack struct {
	Type       Type
	ID         ID
	Code       Code
	Properties Properties
}

// Parse reads any of the four packets without allocating.
func (p *Ack) Parse(frame []byte, v Version) error {
	var r reader
	p.Type, _ = r.open(frame, PUBACK, PUBCOMP)
	p.ID = r.id()
	p.Code, p.Properties = r.outcome(v)
	return r.close()
}

// Append appends the packet in its shortest form, leaving out what v does not have.
func (p *Ack) Append(dst []byte, v Version) []byte {
	dst = appendHeader(dst, p.Type, p.Type.Flags(), 2+outcomeSize(p.Code, p.Properties, v))
	return appendOutcome(appendID(dst, p.ID), p.Code, p.Properties, v)
}
