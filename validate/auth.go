package validate

import "github.com/mqttwall/mqttwall/validate/packet"

func (s *step) checkAuth() {
	p, offset := &s.f.Auth, min(s.f.Header.Size, len(s.frame)-1)
	defined := s.checkCode(p.Code, offset)
	s.checkProperties(p.Properties, packet.AUTH)
	if s.c.authMethod == nil {
		s.flag(authUnexpected, 0, "").cite("", s.bySender("4.12.0-7", "4.12.0-6"))
		return
	}
	// An empty AUTH is the short form of success (section 3.15.2.1).
	if s.f.Header.Length > 0 {
		s.checkAuthMethod()
	}
	if defined && !s.authStepFits(p.Code) {
		opening := s.c.Connected() && !s.c.reauthenticating
		s.flag(authStep, offset, "The %v cannot send AUTH with reason code %v now.", s.f.From, p.Code).
			citeIf(!opening, "", s.bySender("4.12.0-3", "4.12.0-2"))
	}
}

func (s *step) authStepFits(code packet.Code) bool {
	c := s.c
	switch code {
	case packet.ContinueAuthentication:
		return !c.Connected() || c.reauthenticating
	case packet.ReAuthenticate:
		return c.Connected() && s.f.From == FromClient
	default:
		return c.reauthenticating && s.f.From == FromBroker
	}
}

func (s *step) checkAuthMethod() {
	t := s.f.Header.Type
	switch method, ok := s.f.properties().Bytes(packet.AuthenticationMethod); {
	case !ok:
		s.flag(authMethod, 0, "The %v lacks the Authentication Method of the CONNECT.", t)
	case string(method) != *s.c.authMethod:
		s.flag(authMethod, s.propertyAt(packet.AuthenticationMethod), "The %v names another Authentication Method than the CONNECT.", t).
			citeIf(t == packet.AUTH && s.f.Auth.Code == packet.ReAuthenticate, "", "4.12.1-1")
	}
}
