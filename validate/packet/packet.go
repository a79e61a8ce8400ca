// Package packet reads and writes the packets of MQTT 3.1, 3.1.1 and 5.0.
//
// It knows structure only. Parse finds the fields of a frame and says at which
// byte it could not; whether their values are allowed is judged by package
// validate. Parse takes exactly one whole frame. The byte slices it stores are
// views into that frame: copy them to keep them, and do not append to them.
// After an error, the fields in front of the fault are set.
//
// Append writes what it is given. The caller keeps strings and binary fields
// within 65,535 bytes, and a packet within [MaxLength].
package packet

import "strconv"

// Version is a protocol level, as a CONNECT carries it.
type Version uint8

// The versions of MQTT.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// String returns "3.1", "3.1.1" or "5.0", and "" for the zero Version.
func (v Version) String() string {
	switch v {
	case 0:
		return ""
	case V31:
		return "3.1"
	case V311:
		return "3.1.1"
	case V5:
		return "5.0"
	}
	return "level " + strconv.Itoa(int(v))
}

// ProtocolName returns the name that a CONNECT of this version starts with.
func (v Version) ProtocolName() string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

// QoS is a quality of service: 0, 1 or 2.
type QoS uint8

// ID is a packet identifier.
type ID uint16

// Type is a control packet type.
type Type uint8

// The control packet types. Type 0 is reserved, and so is AUTH before 5.0.
const (
	CONNECT Type = iota + 1
	CONNACK
	PUBLISH
	PUBACK
	PUBREC
	PUBREL
	PUBCOMP
	SUBSCRIBE
	SUBACK
	UNSUBSCRIBE
	UNSUBACK
	PINGREQ
	PINGRESP
	DISCONNECT
	AUTH
)

var typeNames = [...]string{
	"RESERVED", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

// String returns the specification's name for the type.
func (t Type) String() string {
	if t > AUTH {
		return typeNames[0]
	}
	return typeNames[t]
}

// Flags returns the flag nibble that the type must carry. PUBLISH has no fixed one.
func (t Type) Flags() byte {
	if t == PUBREL || t == SUBSCRIBE || t == UNSUBSCRIBE {
		return 0b0010
	}
	return 0
}

// AppendPingreq appends a PINGREQ.
func AppendPingreq(dst []byte) []byte { return appendHeader(dst, PINGREQ, 0, 0) }

// AppendPingresp appends a PINGRESP.
func AppendPingresp(dst []byte) []byte { return appendHeader(dst, PINGRESP, 0, 0) }
