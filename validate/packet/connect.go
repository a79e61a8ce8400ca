package packet

import "encoding/binary"

const (
	bridgeBit = 0x80

	flagCleanStart = 0x02
	flagWill       = 0x04
	willQoSShift   = 3
	flagWillRetain = 0x20
	flagPassword   = 0x40
	flagUsername   = 0x80
)

// Connect is a CONNECT packet.
type Connect struct {
	Version     Version
	Bridge      bool // the top bit of the protocol level, which bridges set
	CleanStart  bool // Clean Session before 5.0
	KeepAlive   uint16
	Properties  Properties
	ClientID    []byte
	Will        *Will
	HasUsername bool
	HasPassword bool
	Username    []byte
	Password    []byte
}

// Will is the message that a CONNECT leaves behind.
type Will struct {
	QoS        QoS
	Retain     bool
	Properties Properties
	Topic      []byte
	Payload    []byte
}

// Parse reads a CONNECT of any version. MQTT 3.1 lets a client flag a user
// name or password and then leave it out; it is reported as absent.
func (p *Connect) Parse(frame []byte) error {
	*p = Connect{}
	var r reader
	r.open(frame, CONNECT, CONNECT)
	r.prefixed("protocol name")
	level := r.byte("protocol level")
	v := Version(level &^ bridgeBit)
	if v < V31 || v > V5 {
		r.fail(UnknownVersion, "protocol level", r.pos-1)
		return r.close()
	}
	p.Version, p.Bridge = v, level&bridgeBit != 0
	flags := r.byte("connect flags")
	p.CleanStart = flags&flagCleanStart != 0
	p.KeepAlive = r.uint16("keep alive")
	p.Properties = r.properties(v)
	p.ClientID = r.prefixed("client identifier")
	if flags&flagWill != 0 {
		p.Will = &Will{QoS: QoS(flags >> willQoSShift & 3), Retain: flags&flagWillRetain != 0}
		p.Will.Properties = r.properties(v)
		p.Will.Topic = r.prefixed("will topic")
		p.Will.Payload = r.prefixed("will payload")
	}
	if flags&flagUsername != 0 && (v != V31 || r.more()) {
		p.HasUsername, p.Username = true, r.prefixed("user name")
	}
	if flags&flagPassword != 0 && (v != V31 || r.more()) {
		p.HasPassword, p.Password = true, r.prefixed("password")
	}
	return r.close()
}

// Append appends the packet in its own version.
func (p *Connect) Append(dst []byte) []byte {
	body := appendPrefixed(nil, []byte(p.Version.ProtocolName()))
	body = append(body, byte(p.Version)|bit(p.Bridge, bridgeBit), p.flags())
	body = binary.BigEndian.AppendUint16(body, p.KeepAlive)
	body = appendProperties(body, p.Properties, p.Version)
	body = appendPrefixed(body, p.ClientID)
	if w := p.Will; w != nil {
		body = appendProperties(body, w.Properties, p.Version)
		body = appendPrefixed(appendPrefixed(body, w.Topic), w.Payload)
	}
	if p.HasUsername {
		body = appendPrefixed(body, p.Username)
	}
	if p.HasPassword {
		body = appendPrefixed(body, p.Password)
	}
	return append(appendHeader(dst, CONNECT, 0, len(body)), body...)
}

func (p *Connect) flags() byte {
	flags := bit(p.CleanStart, flagCleanStart) | bit(p.HasUsername, flagUsername) | bit(p.HasPassword, flagPassword)
	if w := p.Will; w != nil {
		flags |= flagWill | byte(w.QoS&3)<<willQoSShift | bit(w.Retain, flagWillRetain)
	}
	return flags
}
