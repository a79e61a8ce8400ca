package validate

import (
	"bytes"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	connectReservedFlag = 0x01
	willQoSFlags        = 0x18
	willRetainFlag      = 0x20
	passwordFlag        = 0x40
	usernameFlag        = 0x80

	maxV31IDLength = 23
)

// A TLS record of type handshake, version 3.x, reads as a CONNECT of length 3.
var tlsHandshake = []byte{0x16, 0x03}

// levelOffset returns where a CONNECT's protocol level is, or would be.
func (s *step) levelOffset() int {
	name := s.f.Header.Size
	if len(s.frame) < name+2 {
		return name + 2
	}
	return name + 2 + int(s.frame[name])<<8 + int(s.frame[name+1])
}

func (s *step) frameNamesLevel() bool { return s.levelOffset() < len(s.frame) }

// checkProtocol learns the version from the first CONNECT, and reports whether there is one.
func (s *step) checkProtocol(parseErr error) bool {
	if s.c.phase != awaitingConnect {
		return true
	}
	p, level := &s.f.Connect, s.levelOffset()
	switch {
	case p.Version != 0:
	case bytes.HasPrefix(s.frame, tlsHandshake):
		s.flag(connectVersion, 0, "This is a TLS handshake, where plain MQTT was expected.")
		return false
	case asParseError(parseErr).Fault == packet.UnknownVersion:
		s.flag(connectVersion, level, "The protocol level is not that of MQTT 3.1, 3.1.1 or 5.0.")
		return false
	default:
		s.flag(connectVersion, s.f.Header.Size, "The CONNECT ends before its protocol level.")
		return false
	}
	s.c.version = p.Version
	s.checkFlags()
	name := s.f.Header.Size + 2
	if want := p.Version.ProtocolName(); string(s.frame[name:level]) != want {
		s.flag(connectProtocol, name, "The protocol name of MQTT %v must be %q.", p.Version, want)
	}
	if p.Bridge {
		s.flag(connectBridge, level, "")
	}
	return true
}

func (s *step) checkConnect() {
	p := &s.f.Connect
	s.checkConnectFlags(s.levelOffset() + 1)
	if found := s.checkProperties(p.Properties, packet.CONNECT); found.has(packet.AuthenticationData) &&
		!found.has(packet.AuthenticationMethod) {
		s.flag(authUnexpected, s.propertyAt(packet.AuthenticationData), "The CONNECT has Authentication Data but no method.").
			cite("", "")
	}
	s.checkClientID()
	if w := p.Will; w != nil {
		s.checkProperties(w.Properties, willProperties)
		s.checkTopic(w.Topic, s.at(w.Topic), "will topic").cite("4.7.1-1", "4.7.0-1")
		s.checkPayloadFormat(w.Properties, w.Payload, 0)
	}
	if p.HasUsername {
		s.checkName(p.Username, s.at(p.Username), "user name")
	}
}

func (s *step) checkConnectFlags(offset int) {
	flags, v := s.frame[offset], s.c.version
	var strayWill byte
	if will := s.f.Connect.Will; will == nil {
		strayWill = flags & (willQoSFlags | willRetainFlag)
	} else if will.QoS > 2 {
		s.flag(connectWillQoS, offset, "")
	}
	if v != packet.V5 && flags&(usernameFlag|passwordFlag) == passwordFlag {
		s.flag(connectPassword, offset, "")
	}
	if v == packet.V31 {
		s.flagUnused(offset, flags&connectReservedFlag|strayWill)
		return
	}
	if flags&connectReservedFlag != 0 {
		s.flag(connectReserved, offset, "")
		s.mend(connectReserved, patch{offset: offset, clear: connectReservedFlag})
	}
	if strayWill != 0 {
		s.flag(connectWillFlags, offset, "").citeIf(strayWill == willRetainFlag, "3.1.2-15", "3.1.2-13")
		s.mend(connectWillFlags, patch{offset: offset, clear: strayWill})
	}
}

func (s *step) checkClientID() {
	p := &s.f.Connect
	offset := s.at(p.ClientID)
	s.checkName(p.ClientID, offset, "client identifier")
	switch length := utf8.RuneCount(p.ClientID); {
	case length == 0 && p.Version == packet.V31:
		s.flag(connectEmptyID, offset-2, "MQTT 3.1 needs a client identifier.")
	case length == 0 && p.Version == packet.V311 && !p.CleanStart:
		s.flag(connectEmptyID, offset-2, "A session cannot be kept for an empty client identifier.")
	case length > maxV31IDLength && p.Version == packet.V31:
		s.flag(connectLongID, offset-2, "The client identifier has %d characters; MQTT 3.1 stops at 23.", length)
	}
}

func (c *Conn) recordConnect(p *packet.Connect) {
	if c.phase > awaitingConnack || p.Version == 0 {
		return
	}
	c.phase, c.version, c.keepAlive, c.maxQoS = awaitingConnack, p.Version, p.KeepAlive, 2
	c.cleanStart, c.emptyID = p.CleanStart, len(p.ClientID) == 0
	c.sides[FromBroker].recordLimits(p.Properties)
	expiry, _ := p.Properties.Uint(packet.SessionExpiryInterval)
	responseInfo, _ := p.Properties.Uint(packet.RequestResponseInformation)
	c.expires, c.wantsResponseInfo = expiry > 0, responseInfo > 0
	c.noProblemInfo = switchedOff(p.Properties, packet.RequestProblemInformation)
	if method, ok := p.Properties.Bytes(packet.AuthenticationMethod); ok {
		c.authMethod = new(string(method))
	}
}

// switchedOff reports whether a property that defaults to 1 is given as 0.
func switchedOff(props packet.Properties, id packet.PropertyID) bool {
	value, ok := props.Uint(id)
	return ok && value == 0
}
