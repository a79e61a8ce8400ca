package packet

const (
	flagRetain = 0x01
	flagDup    = 0x08
)

// Publish is a PUBLISH packet.
type Publish struct {
	Dup        bool
	QoS        QoS
	Retain     bool
	Topic      []byte
	ID         ID // only if QoS is above 0
	Properties Properties
	Payload    []byte
}

// Parse reads a PUBLISH without allocating.
func (p *Publish) Parse(frame []byte, v Version) error {
	var r reader
	_, flags := r.open(frame, PUBLISH, PUBLISH)
	p.Dup, p.QoS, p.Retain = flags&flagDup != 0, QoS(flags>>1&3), flags&flagRetain != 0
	p.Topic = r.prefixed("topic name")
	p.ID = 0
	if p.QoS > 0 {
		p.ID = r.id()
	}
	p.Properties = r.properties(v)
	p.Payload = r.rest()
	return r.close()
}

// Size returns the size of the frame that Append writes.
func (p *Publish) Size(v Version) int {
	length := p.length(v)
	return 1 + VarintSize(length) + length
}

func (p *Publish) length(v Version) int {
	length := 2 + len(p.Topic) + propertiesSize(p.Properties, v) + len(p.Payload)
	if p.QoS > 0 {
		length += 2
	}
	return length
}

// Append appends the packet, leaving out what v does not have.
func (p *Publish) Append(dst []byte, v Version) []byte {
	flags := bit(p.Dup, flagDup) | byte(p.QoS&3)<<1 | bit(p.Retain, flagRetain)
	dst = appendPrefixed(appendHeader(dst, PUBLISH, flags, p.length(v)), p.Topic)
	if p.QoS > 0 {
		dst = appendID(dst, p.ID)
	}
	return append(appendProperties(dst, p.Properties, v), p.Payload...)
}
