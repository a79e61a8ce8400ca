package validate

import (
	"bytes"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	reservedOptionsV3 = 0xfc
	reservedOptionsV5 = 0xc0
)

func (s *step) checkSubscribe() {
	p := &s.f.Subscribe
	s.checkRequestID(p.ID, awaitSuback)
	if s.checkProperties(p.Properties, packet.SUBSCRIBE).has(packet.SubscriptionIdentifier) && s.c.noSubscriptionIDs {
		s.flag(limitSubscriptionID, s.propertyAt(packet.SubscriptionIdentifier), "")
	}
	if len(p.Subscriptions) == 0 {
		s.flag(subscribeEmpty, 1, "")
	}
	for _, sub := range p.Subscriptions {
		offset := s.at(sub.Filter)
		shared := s.checkFilter(sub.Filter)
		s.checkOptions(sub, shared, offset+len(sub.Filter))
		if shared && s.c.noShared {
			s.flag(limitShared, offset, "")
		}
		if !s.c.noWildcards {
			continue
		}
		if i := bytes.IndexAny(sub.Filter, wildcards); i >= 0 {
			s.flag(limitWildcard, offset+i, "")
		}
	}
}

func (s *step) checkOptions(sub packet.Subscription, shared bool, offset int) {
	switch options, v := s.frame[offset], s.c.version; {
	case v == packet.V31:
		s.flagUnused(offset, options&reservedOptionsV3)
	case v == packet.V311 && options&reservedOptionsV3 != 0, options&reservedOptionsV5 != 0:
		s.flag(subscribeReserved, offset, "")
	}
	if sub.QoS > 2 {
		s.flag(subscribeOptions, offset, "A subscription asks for QoS 3.")
	}
	if sub.RetainHandling > 2 {
		s.flag(subscribeOptions, offset, "A subscription asks for Retain Handling 3.")
	}
	if shared && sub.NoLocal {
		s.flag(subscribeNoLocal, offset, "")
	}
}

func (s *step) checkUnsubscribe() {
	p := &s.f.Unsubscribe
	s.checkRequestID(p.ID, awaitUnsuback)
	s.checkProperties(p.Properties, packet.UNSUBSCRIBE)
	if len(p.Filters) == 0 {
		s.flag(unsubscribeEmpty, 1, "")
	}
	for _, filter := range p.Filters {
		s.checkFilter(filter)
	}
}

func (s *step) checkRequestID(id packet.ID, awaits stage) {
	offset := s.f.Header.Size
	if !s.checkID(id, offset) {
		return
	}
	earlier := s.own.flows.get(id)
	if earlier.stage == free || earlier.repeated {
		return
	}
	// Before 5.0 a client may send a request again, under the same id (MQTT-2.3.1-3).
	if earlier.stage != awaits || s.c.version == packet.V5 {
		s.flagInUse(id, offset)
	}
	earlier.repeated, s.own.flows.repeats = true, true
	s.own.flows.put(earlier, false)
}

// checkAnswer judges a SUBACK or an UNSUBACK.
func (s *step) checkAnswer(id packet.ID, codes []packet.Code, awaited stage) {
	t, offset, v := s.f.Header.Type, s.f.Header.Size, s.c.version
	s.checkProperties(s.f.properties(), t)
	first := len(s.frame) - len(codes)
	for i, code := range codes {
		if v == packet.V5 {
			s.checkCode(code, first+i)
		} else if code > packet.GrantedQoS2 && code != packet.UnspecifiedError {
			// 3.1 has no failure code, but brokers give its clients that of 3.1.1.
			s.flagCode(code, first+i)
		}
	}
	if !s.checkID(id, offset) {
		return
	}
	flows := &s.c.sides[FromClient].flows
	switch f := flows.get(id); {
	case f.stage != awaited:
		if !flows.repeats {
			s.flag(ackUnknown, offset, "No request with identifier %d waits for a %v.", id, t).cite("2.3.1-7", "2.2.1-6")
		}
	case f.repeated, t == packet.UNSUBACK && v != packet.V5:
	case f.number != uint16(len(codes)):
		s.flag(ackCount, min(first, len(s.frame)-1), "The %v has %d code(s) for %d filter(s).", t, len(codes), f.number).
			citeIf(t == packet.UNSUBACK, "", "")
	}
}
