package packet

// Auth is an AUTH packet, which exists in 5.0 only.
type Auth struct {
	Code       Code
	Properties Properties
}

// Parse reads an AUTH.
func (p *Auth) Parse(frame []byte, v Version) error {
	var r reader
	r.open(frame, AUTH, AUTH)
	p.Code, p.Properties = r.outcome(v)
	return r.close()
}

// Append appends the packet.
func (p *Auth) Append(dst []byte, v Version) []byte {
	// Unlike DISCONNECT, AUTH has no form with a reason code alone (section 3.15.2.1).
	if p.Code == Success && len(p.Properties) == 0 {
		return appendHeader(dst, AUTH, 0, 0)
	}
	dst = appendHeader(dst, AUTH, 0, 1+propertiesSize(p.Properties, v))
	return appendProperties(append(dst, byte(p.Code)), p.Properties, v)
}
