package validate

import (
	"errors"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	maxHeaderSize = 5

	flagNibble = 0x0f
	dupFlag    = 0x08
	qosFlags   = 0x06
	retainFlag = 0x01
)

// mayCarry reports whether a packet type may travel in a direction.
func mayCarry(from Direction, t packet.Type, v packet.Version) bool {
	switch t {
	case packet.CONNECT, packet.SUBSCRIBE, packet.UNSUBSCRIBE, packet.PINGREQ:
		return from == FromClient
	case packet.CONNACK, packet.SUBACK, packet.UNSUBACK, packet.PINGRESP:
		return from == FromBroker
	case packet.DISCONNECT:
		return from == FromClient || v == packet.V5
	default:
		return true
	}
}

func (s *step) checkFirstByte() {
	c, t := s.c, s.f.Header.Type
	switch {
	case c.phase == awaitingConnect:
		// A CONNECT's flags wait until its version is known.
		if t != packet.CONNECT || s.f.From != FromClient {
			s.flag(connectFirst, 0, "The first byte is that of a %v packet, not of a client's CONNECT.", t)
		}
	case t == 0, t == packet.AUTH && c.version != packet.V5:
		s.flag(packetType, 0, "Packet type %d is reserved in MQTT %v.", uint8(t), c.version)
	case t == packet.CONNECT && s.f.From == FromClient:
		s.flag(connectRepeated, 0, "The client sent a second CONNECT.")
	case !mayCarry(s.f.From, t, c.version):
		s.flag(packetDirection, 0, "A %v does not send %v in MQTT %v.", s.f.From, t, c.version)
	default:
		s.checkFlags()
		s.checkTurn()
	}
}

// checkTurn judges only by what the sender knew: the other side's DISCONNECT
// or refusal may still have been on its way.
func (s *step) checkTurn() {
	c, t, fromBroker := s.c, s.f.Header.Type, s.f.From == FromBroker
	if s.own.disconnected {
		s.flag(disconnectLast, 0, "%v follows the %v's DISCONNECT.", t, s.f.From)
	}
	switch {
	case c.phase == connected:
		if t == packet.CONNACK {
			s.flag(connackRepeated, 0, "")
		}
	case fromBroker && c.phase == refused:
		s.flag(connackRefused, 0, "%v follows a CONNACK that refused the client.", t)
	case t == packet.AUTH, t == packet.CONNACK:
	case fromBroker:
		s.flag(connackFirst, 0, "The broker sent %v before its CONNACK.", t).
			citeIf(t == packet.DISCONNECT, "", "3.14.0-1")
	case c.authMethod != nil && t != packet.DISCONNECT:
		s.flag(authPending, 0, "The client sent %v before its authentication had ended.", t)
	}
}

func (s *step) checkFlags() {
	h := s.f.Header
	if h.Type == packet.PUBLISH {
		s.checkPublishFlags(h.Flags)
		return
	}
	want := h.Type.Flags()
	if h.Flags == want {
		return
	}
	// 3.1 fixes only the QoS of the packets that are acknowledged, and marks their retries with DUP.
	if s.c.version == packet.V31 && (want == 0 || h.Flags&qosFlags == want) {
		if unused := h.Flags &^ want; want == 0 {
			s.flagUnused(0, unused)
		} else {
			s.flagUnused(0, unused&retainFlag)
		}
		return
	}
	s.flag(flagChecks[h.Type], 0, "The flags of %v must be %04b, not %04b.", h.Type, want, h.Flags)
	s.mend(flagChecks[h.Type], patch{clear: flagNibble, set: want})
}

func (s *step) checkPublishFlags(flags byte) {
	switch {
	case flags&qosFlags == qosFlags:
		s.flag(publishQoS, 0, "")
	case flags&(dupFlag|qosFlags) != dupFlag:
	case s.c.version == packet.V31:
		s.flagUnused(0, dupFlag)
	default:
		s.flag(publishDup, 0, "")
		s.mend(publishDup, patch{clear: dupFlag})
	}
}

// flagUnused reports bits, if any, that 3.1 gives no meaning and no fixed value.
func (s *step) flagUnused(offset int, bits byte) {
	if bits != 0 {
		s.flag(flagsUnused, offset, "The bits %08b are set, which MQTT 3.1 does not use here.", bits)
		s.mend(flagsUnused, patch{offset: offset, clear: bits})
	}
}

func (s *step) checkSize(size int) {
	t := s.f.Header.Type
	if check, limit := s.c.config.exceededBy(t, size); check != nil {
		s.flag(check, 1, "The %v has %d bytes; the limit is %d.", t, size, limit)
	}
	s.checkReceiverSize(size)
}

// exceededBy returns the limit that a frame is over and its check, or a nil check.
func (c *Config) exceededBy(t packet.Type, size int) (*Check, int) {
	over := func(limit int) bool { return limit > 0 && size > limit }
	switch {
	case c == nil:
	case t == packet.CONNECT && over(c.MaxConnectSize):
		return connectSize, c.MaxConnectSize
	case (t == packet.SUBSCRIBE || t == packet.UNSUBSCRIBE) && over(c.MaxSubscribeSize):
		return subscribeSize, c.MaxSubscribeSize
	case over(c.MaxPacketSize):
		return packetSize, c.MaxPacketSize
	}
	return nil, 0
}

func (s *step) checkReceiverSize(size int) {
	t := s.f.Header.Type
	if limit := s.c.upstreamLimit; limit > 0 && uint32(size) > limit {
		s.flag(UpstreamSize, 1, "The %v has %d bytes; this broker's limit is %d.", t, size, limit)
	}
	if limit := s.own.maxPacket; limit > 0 && uint32(size) > limit {
		s.flag(limitPacketSize, 1, "The %v has %d bytes; its receiver announced a maximum of %d.", t, size, limit).
			cite("", s.bySender("3.2.2-15", "3.1.2-24"))
	}
}

func (s *step) flagPadded() {
	check, h := lengthPaddedV3, s.f.Header
	if s.c.version == packet.V5 {
		check = lengthPadded
	}
	s.flag(check, h.Size-1, "The Remaining Length %d is written in %d bytes.", h.Length, h.Size-1)
}

// truncatedStatements maps the field that was cut to its statements in 3.1.1 and 5.0.
var truncatedStatements = map[string][2]string{
	"client identifier": {"3.1.3-3", "3.1.3-3"},
	"will topic":        {"3.1.2-9", "3.1.2-9"},
	"will payload":      {"3.1.2-9", "3.1.2-9"},
	"user name":         {"3.1.2-19", "3.1.2-17"},
	"password":          {"3.1.2-21", "3.1.2-19"},
	"topic name":        {"3.3.2-1", "3.3.2-1"},
	"property length":   {"", "2.2.2-1"},
}

// flagUnparsed reports a parse error, and whether all fields were found despite it.
func (s *step) flagUnparsed(err error) bool {
	e, t := asParseError(err), s.f.Header.Type
	if e.Fault == packet.Trailing {
		n := s.flag(packetTrailing, e.Offset, "The %v has %d byte(s) after its last field.", t, len(s.frame)-e.Offset)
		n.cite(s.trailingStatements(e.Offset))
		return true
	}
	problem := "is missing or runs past the end of the frame"
	if e.Fault == packet.LongVarint {
		problem = "runs past four bytes"
	}
	n := s.flag(packetTruncated, e.Offset, "The %s of the %v %s.", e.Field, t, problem)
	ids, known := truncatedStatements[e.Field]
	switch {
	case known:
	case t == packet.CONNECT:
		ids = [2]string{"3.1.4-1", "3.1.4-1"}
	case e.Field == "topic filter" && t == packet.SUBSCRIBE:
		ids = [2]string{"3.8.3-1", "3.8.3-1"}
	case e.Field == "topic filter":
		ids = [2]string{"3.10.3-1", "3.10.3-1"}
	}
	n.cite(ids[0], ids[1])
	return false
}

// trailingStatements tells a user name or password without its flag from mere excess.
func (s *step) trailingStatements(offset int) (v311, v5 string) {
	rest, p := s.frame[offset:], &s.f.Connect
	switch {
	case s.f.Header.Type != packet.CONNECT:
		return "", ""
	case len(rest) < 2 || int(rest[0])<<8|int(rest[1]) != len(rest)-2 || p.HasPassword:
		return "3.1.4-1", "3.1.4-1"
	case p.HasUsername:
		return "3.1.2-20", "3.1.2-18"
	default:
		return "3.1.2-18", "3.1.2-16"
	}
}

// asParseError unwraps the only kind of error that package packet's parsers return.
func asParseError(err error) *packet.Error {
	e, _ := errors.AsType[*packet.Error](err)
	return e
}
