package validate

import "github.com/mqttwall/mqttwall/validate/packet"

func (s *step) checkPublish() {
	f, p := s.f, &s.f.Publish
	f.Topic = p.Topic
	var found propertySet
	if s.c.version == packet.V5 {
		found = s.checkProperties(p.Properties, packet.PUBLISH)
	}
	if len(p.Topic) > 0 || !found.has(packet.TopicAlias) {
		s.checkTopic(p.Topic, s.at(p.Topic), "topic name")
	}
	if found.has(packet.TopicAlias) {
		s.checkAlias()
	}
	if found.has(packet.PayloadFormatIndicator) {
		s.checkPayloadFormat(p.Properties, p.Payload, s.knownText(p.Payload))
	}
	if p.QoS > 2 {
		f.Readable = false // whether it has an identifier is anyone's guess
		s.closeInsteadOfDrop()
		return
	}
	if f.From == FromClient {
		s.checkPublishSupported()
	}
	if p.QoS > 0 {
		s.checkPublishID(s.at(p.Topic) + len(p.Topic))
	}
}

func (s *step) checkPublishSupported() {
	p := &s.f.Publish
	if p.QoS > s.c.maxQoS {
		s.flag(limitQoS, 0, "The PUBLISH has QoS %d; the broker announced a maximum of %d.", p.QoS, s.c.maxQoS)
	}
	if p.Retain && s.c.noRetain {
		s.flag(limitRetain, 0, "")
	}
}

func (s *step) checkPublishID(offset int) {
	p, own := &s.f.Publish, s.own
	if !s.checkID(p.ID, offset) {
		return
	}
	earlier := own.flows.get(p.ID)
	switch {
	case earlier.stage == free:
		if own.receiveMax > 0 && own.flows.unacknowledged >= own.receiveMax {
			s.flag(limitReceive, offset, "%d publishes are unacknowledged already, the receiver's maximum.", own.receiveMax).
				cite("", s.bySender("3.3.4-7", "3.3.4-9"))
		}
	case p.Dup && earlier.carries(p.QoS):
		if s.c.version == packet.V5 {
			s.flag(publishResent, 0, "")
		}
	case earlier.repeated:
	case p.Dup && earlier.stage == awaitPubcomp:
		s.flag(publishReleased, offset, "PUBLISH %d is sent again after its PUBREL.", p.ID)
	default:
		s.flagInUse(p.ID, offset)
	}
}

// checkID reports whether an identifier is one that can be in flight.
func (s *step) checkID(id packet.ID, offset int) bool {
	if id != 0 {
		return true
	}
	n := s.flag(idZero, offset, "The packet identifier of a %v must not be 0.", s.f.Header.Type)
	switch s.f.Header.Type {
	case packet.PUBLISH, packet.SUBSCRIBE, packet.UNSUBSCRIBE:
		n.cite("2.3.1-1", s.bySender("2.2.1-3", "2.2.1-4"))
	case packet.SUBACK, packet.UNSUBACK:
		n.cite("2.3.1-7", "2.2.1-6")
	default:
		n.cite("2.3.1-6", "2.2.1-5")
	}
	return false
}

func (s *step) flagInUse(id packet.ID, offset int) {
	s.flag(idInUse, offset, "Packet identifier %d is still in use.", id).
		citeIf(s.f.From == FromBroker, "2.3.1-4", "2.2.1-4")
}

func (s *side) recordPublish(f *Frame) {
	p := &f.Publish
	if f.alias != 0 {
		s.recordAlias(f)
	}
	if p.QoS == 1 || p.QoS == 2 {
		f.duplicate = s.flows.publish(p)
	}
}
