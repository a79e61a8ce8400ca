package validate

import "github.com/mqttwall/mqttwall/validate/packet"

const sessionPresentFlag = 0x01

func (s *step) checkConnack() {
	c, p, offset := s.c, &s.f.Connack, s.f.Header.Size
	s.checkConnackFlags(offset)
	switch {
	case c.version != packet.V5:
		if p.Code > packet.RefusedNotAuthorized {
			s.flag(reasonCode, offset+1, "CONNACK has no return code %d in MQTT %v.", uint8(p.Code), c.version).cite("", "")
		}
	case s.f.Header.Length == 2:
		s.flag(connackLegacy, offset+1, "")
	default:
		s.checkCode(p.Code, offset+1)
		s.checkConnackProperties()
	}
}

func (s *step) checkConnackFlags(offset int) {
	if s.c.version == packet.V31 {
		return // the byte is unused, and brokers fill it as they do for 3.1.1
	}
	if reserved := s.frame[offset] &^ sessionPresentFlag; reserved != 0 {
		s.flag(connackReserved, offset, "")
		s.mend(connackReserved, patch{offset: offset, clear: reserved})
	}
	switch p := &s.f.Connack; {
	case !p.SessionPresent:
	case p.Code != packet.Success:
		s.flag(connackSession, offset, "Session Present is set in a refusal.").cite("3.2.2-4", "3.2.2-6")
	case s.c.cleanStart:
		s.flag(connackSession, offset, "Session Present is set, though the client asked for a clean start.")
	}
	s.mend(connackSession, patch{offset: offset, clear: sessionPresentFlag})
}

func (s *step) checkConnackProperties() {
	c, p := s.c, &s.f.Connack
	found := s.checkProperties(p.Properties, packet.CONNACK)
	if found.has(packet.ResponseInformation) && !c.wantsResponseInfo {
		s.flag(connackResponseInfo, s.propertyAt(packet.ResponseInformation), "")
	}
	if c.authMethod == nil && found.has(packet.AuthenticationMethod) {
		s.flag(authUnexpected, s.propertyAt(packet.AuthenticationMethod), "").cite("", "4.12.0-6")
	}
	if p.Code != packet.Success {
		return
	}
	if c.authMethod != nil {
		s.checkAuthMethod()
	}
	if c.emptyID && !found.has(packet.AssignedClientIdentifier) {
		s.flag(connackAssignedID, s.at(p.Properties)-1, "")
	}
}

func (c *Conn) recordConnack(p *packet.Connack) {
	if c.phase != awaitingConnack {
		return
	}
	if p.Code != packet.Success {
		c.phase = refused
		return
	}
	c.phase = connected
	c.sides[FromClient].recordLimits(p.Properties)
	if keepAlive, ok := p.Properties.Uint(packet.ServerKeepAlive); ok {
		c.keepAlive = uint16(keepAlive)
	}
	if qos, ok := p.Properties.Uint(packet.MaximumQoS); ok {
		c.maxQoS = packet.QoS(qos)
	}
	c.noRetain = switchedOff(p.Properties, packet.RetainAvailable)
	c.noWildcards = switchedOff(p.Properties, packet.WildcardSubscriptionAvailable)
	c.noShared = switchedOff(p.Properties, packet.SharedSubscriptionAvailable)
	c.noSubscriptionIDs = switchedOff(p.Properties, packet.SubscriptionIdentifierAvailable)
}
