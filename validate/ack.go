package validate

import "github.com/mqttwall/mqttwall/validate/packet"

func (s *step) checkAck() {
	p, offset := &s.f.Ack, s.f.Header.Size
	if s.f.Header.Length > 2 && s.c.version == packet.V5 {
		s.checkCode(p.Code, offset+2)
		s.checkProperties(p.Properties, p.Type)
	}
	if !s.checkID(p.ID, offset) {
		return
	}
	flows := &s.c.sides[s.f.From.Reverse()].flows
	if p.Type == packet.PUBREL {
		flows = &s.own.flows
	}
	f := flows.get(p.ID)
	if f.stage != stage(p.Type) {
		s.checkStrayAck(f, flows.repeats)
		return
	}
	if s.f.From == FromClient && p.Type != packet.PUBCOMP && !f.withheld && !flows.inTurn(f) && !f.repeated {
		number := [...]string{"4.6.0-2", "4.6.0-3", "4.6.0-4"}[p.Type-packet.PUBACK]
		s.flag(ackOrder, offset, "%v %d comes after that of a later message.", p.Type, p.ID).cite(number, number)
	}
}

// checkStrayAck judges an acknowledgement that its identifier was not waiting for.
func (s *step) checkStrayAck(f flow, repeats bool) {
	p, offset := &s.f.Ack, s.f.Header.Size
	// It may answer a PUBLISH of an earlier connection, or a second copy of one.
	mayBeLate := !s.c.cleanStart || repeats
	// Old 3.x stacks send PUBREC and PUBREL again on a timer.
	isRetry := f.isPublish() && p.Type != packet.PUBACK && f.stage > stage(p.Type)
	switch {
	case f.repeated, isRetry, mayBeLate && !f.isPublish():
	case mayBeLate, !f.isPublish():
		s.flag(ackUnknown, offset, "No exchange with identifier %d waits for a %v.", p.ID, p.Type)
	default:
		s.flag(ackType, 0, "Identifier %d waits for a %v, not a %v.", p.ID, packet.Type(f.stage), p.Type)
	}
}

func (s *step) releasesWithheld() bool {
	return s.f.Header.Type == packet.PUBREL && s.own.flows.get(s.f.Ack.ID).withheld
}

var codeStatements = [packet.AUTH + 1]string{
	packet.CONNACK: "3.2.2-8", packet.PUBACK: "3.4.2-1", packet.PUBREC: "3.5.2-1", packet.PUBREL: "3.6.2-1",
	packet.PUBCOMP: "3.7.2-1", packet.SUBACK: "3.9.3-2", packet.UNSUBACK: "3.11.3-2",
	packet.DISCONNECT: "3.14.2-1", packet.AUTH: "3.15.2-1",
}

// checkCode judges a 5.0 reason code, and reports whether the packet has such a code.
func (s *step) checkCode(code packet.Code, offset int) bool {
	t := s.f.Header.Type
	if !code.ValidIn(t) {
		s.flagCode(code, offset)
		return false
	}
	if !maySay(s.f.From, t, code) {
		s.flag(reasonSender, offset, "Reason code %v in a %v is not the %v's to send.", code, t, s.f.From)
	}
	return true
}

// flagCode reports an undefined code. A broker's refusal of one message or filter
// is kept as a refusal: mosquitto answers an oversized payload with PUBACK 0x95.
func (s *step) flagCode(code packet.Code, offset int) {
	t, check := s.f.Header.Type, reasonCode
	refusable := t == packet.PUBACK || t == packet.PUBREC || t == packet.SUBACK || t == packet.UNSUBACK
	if refusable && code.Failed() && s.f.From == FromBroker {
		check = reasonFailure
	}
	s.flag(check, offset, "%v has no code %v in MQTT %v.", t, code, s.c.version).cite("3.9.3-2", codeStatements[t])
	s.mend(check, patch{offset: offset, clear: 0xff, set: byte(packet.UnspecifiedError)})
}

// maySay follows the "sent by" remarks in the tables of reason codes, and section
// 3.3.4, which also has a client disconnect with QoSNotSupported.
func maySay(from Direction, t packet.Type, code packet.Code) bool {
	switch {
	case from == FromBroker:
		return code != packet.DisconnectWithWill
	case t != packet.DISCONNECT:
		return code != packet.NoMatchingSubscribers
	}
	return code <= packet.ImplementationSpecificError || code == packet.TopicNameInvalid || code == packet.QoSNotSupported ||
		code >= packet.ReceiveMaximumExceeded && code <= packet.PayloadFormatInvalid
}
