package session

import (
	"fmt"

	"github.com/mqttwall/mqttwall/validate/packet"
)

func (s *Session) fromBrokerFrame(kind packet.Type, frame, topic []byte) error {
	l := s.link
	switch kind {
	case packet.PUBLISH:
		var p packet.Publish
		if err := parsePublish(&p, frame, topic, l.version); err != nil {
			return err
		}
		s.brokerPublished(&p)
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		var ack packet.Ack
		if err := ack.Parse(frame, l.version); err != nil {
			return err
		}
		if kind == packet.PUBREL {
			s.fromLink.release(&s.outbox, ack.ID)
			l.sendAck(packet.PUBCOMP, ack.ID, packet.Success)
		} else if f := s.acknowledged(s.brokerRoute(), &ack); f != nil {
			s.brokerTook(f, &ack)
		}
	case packet.SUBACK, packet.UNSUBACK:
		return s.exchangeAnswered(kind, frame)
	case packet.PINGRESP:
		l.answered()
	case packet.DISCONNECT:
		var goodbye packet.Disconnect
		if err := goodbye.Parse(frame, l.version); err != nil {
			return err
		}
		s.brokerDisconnected(goodbye.Code)
	default:
		return fmt.Errorf("unexpected %s", kind)
	}
	return nil
}

func (s *Session) brokerTook(f *flight, ack *packet.Ack) {
	if ack.Code.Failed() && ack.Type != packet.PUBCOMP {
		if f.message == nil {
			return // an answer to an earlier link's PUBLISH, which is about to be repeated
		}
		if ack.Code == packet.QuotaExceeded {
			s.postpone(f)
			return
		}
		s.deadLetter(f.message, causeBrokerRefused, ack.Code)
	}
	s.retry.poisoned = 0
	s.toBroker.land(&s.outbox, f)
}

// postpone keeps a message that the broker has no room for just now. The next
// link publishes it first and alone, under a new id (MQTT-4.4.0-2).
func (s *Session) postpone(f *flight) {
	f.renew()
	f.suspect = true
	s.outbox.progressChanged = true
	s.backOff(s.link)
	s.strike(f, causeBrokerRefused, packet.QuotaExceeded)
	s.closeLink("the broker is over a quota", nil)
}

// brokerPublished stores a message for the device. A QoS 2 one is stored at
// once, since some brokers never send its PUBREL.
func (s *Session) brokerPublished(p *packet.Publish) {
	l := s.link
	if p.QoS > 0 && (s.storeFull || l.deaf) {
		l.deaf = true
		s.notify(causeNotStored, p.Topic, 1)
		return
	}
	l.acknowledge(p.QoS, p.ID, packet.Success)
	s.outbox.size += 4
	if p.QoS == 2 {
		sum := digest(p.Topic, p.Payload)
		if s.fromLink.repeats(p.ID, sum) {
			return
		}
		s.fromLink.add(&s.outbox, p.ID, sum)
	}
	if cause := s.objection(p); cause != nil {
		s.notify(cause, p.Topic, 1)
		return
	}
	if p.QoS == 0 && s.forward(s.deviceRoute(), p) {
		return
	}
	if p.QoS == 0 && (s.storeFull || s.halfFull(&s.toDevice)) {
		s.notify(causeDeviceBehind, p.Topic, 1)
		return
	}
	s.toDevice.push(&s.outbox, newMessage(s.now, p), s.device != nil)
}

// objection returns why a message from the broker is not for the device, or nil.
func (s *Session) objection(p *packet.Publish) *Cause {
	switch {
	case s.ended():
		return causeSessionEnded
	case s.hasLeft(p.Topic):
		return causeUnsubscribed
	case s.unaskedReplay(p):
		return causeUnaskedReplay
	case p.QoS == 0 && s.device == nil:
		return causeDeviceAway
	case p.QoS > 0 && s.settings.DropNewest && s.full(&s.toDevice):
		return causeOverflow
	}
	return nil
}
