package packet

// Connack is a CONNACK packet.
type Connack struct {
	SessionPresent bool // not in 3.1
	Code           Code // a return code before 5.0: see ConnackCode
	Properties     Properties
}

// Parse reads a CONNACK. Under 5.0 it also takes a refusal in the 3.x form,
// which is how a broker without 5.0 turns such a client away.
func (p *Connack) Parse(frame []byte, v Version) error {
	var r reader
	r.open(frame, CONNACK, CONNACK)
	*p = Connack{SessionPresent: r.byte("acknowledge flags")&1 != 0 && v != V31}
	p.Code = Code(r.byte("reason code"))
	if r.more() || p.Code == Success || p.Code > RefusedNotAuthorized {
		p.Properties = r.properties(v)
	}
	return r.close()
}

// Append appends the packet, leaving out what v does not have.
func (p *Connack) Append(dst []byte, v Version) []byte {
	dst = appendHeader(dst, CONNACK, 0, 2+propertiesSize(p.Properties, v))
	dst = append(dst, bit(p.SessionPresent && v != V31, 1), byte(p.Code))
	return appendProperties(dst, p.Properties, v)
}
