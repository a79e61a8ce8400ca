package validate

import "github.com/mqttwall/mqttwall/validate/packet"

func (s *step) checkDisconnect() {
	if s.c.version != packet.V5 {
		return
	}
	p := &s.f.Disconnect
	s.checkCode(p.Code, s.f.Header.Size)
	s.checkProperties(p.Properties, packet.DISCONNECT)
	switch expiry, ok := p.Properties.Uint(packet.SessionExpiryInterval); {
	case ok && s.f.From == FromBroker:
		s.flag(disconnectExpiry, s.propertyAt(packet.SessionExpiryInterval), "A broker's DISCONNECT cannot set a session expiry.")
	case expiry > 0 && !s.c.expires:
		s.flag(disconnectExpiry, s.propertyAt(packet.SessionExpiryInterval), "The CONNECT had no session expiry, so the DISCONNECT cannot set one.").
			cite("", "")
	}
}
