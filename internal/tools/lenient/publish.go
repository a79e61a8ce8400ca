package lenient

import (
	"bytes"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/validate/packet"
)

type message struct {
	packet.Publish
	from string
	at   time.Time
}

// awaitingPubrel is a QoS 2 message between PUBREC and PUBREL.
type awaitingPubrel struct {
	message
	copiesDue int // to route at PUBREL
}

func wellFormed(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

func matchesAny(filters []string, topic []byte) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return packet.MatchTopic([]byte(filter), topic) })
}

func (b *Core) publish(c *conn, p packet.Publish) {
	if code := b.normalise(c, &p); code != packet.Success {
		b.hangUp(c, code)
		return
	}
	m := message{Publish: p, from: c.session.id, at: b.now}
	switch {
	case matchesAny(b.HangUpOn, p.Topic), bytes.ContainsAny(p.Topic, b.ForbiddenRunes), b.CloseOnQoS2 && p.QoS == 2:
		b.end(c)
	case b.IgnorePublishes:
	case matchesAny(b.RefusePublish, p.Topic):
		b.answer(c, p, packet.NotAuthorized)
	case p.QoS == 2:
		b.publishExactlyOnce(c, m)
	default:
		b.route(m)
		b.answer(c, p, packet.Success)
	}
}

// normalise resolves the topic alias and returns the reason, if any, to close.
func (b *Core) normalise(c *conn, p *packet.Publish) packet.Code {
	if alias, ok := p.Properties.Uint(packet.TopicAlias); ok {
		if alias == 0 || alias > maxAlias {
			return packet.TopicAliasInvalid
		}
		if c.aliases == nil {
			c.aliases = map[uint32][]byte{}
		}
		if len(p.Topic) > 0 {
			c.aliases[alias] = p.Topic
		}
		p.Topic, p.Properties = c.aliases[alias], p.Properties.Without(packet.TopicAlias)
	}
	if b.AcceptBadPublish {
		p.Topic, _, _ = bytes.Cut(p.Topic, []byte{0})
	} else if p.QoS > 2 || p.QoS > 0 && p.ID == 0 || !wellFormed(p.Topic) {
		return packet.MalformedPacket
	}
	if len(p.Topic) == 0 || bytes.ContainsAny(p.Topic, "+#") {
		return packet.TopicNameInvalid
	}
	return packet.Success
}

func (b *Core) answer(c *conn, p packet.Publish, code packet.Code) {
	switch p.QoS {
	case 1:
		b.send(c, &packet.Ack{Type: packet.PUBACK, ID: p.ID, Code: code})
	case 2:
		b.send(c, &packet.Ack{Type: packet.PUBREC, ID: p.ID, Code: code})
	}
}

func (s *session) findAwaitingPubrel(id packet.ID) int {
	return slices.IndexFunc(s.awaitingPubrel, func(u awaitingPubrel) bool { return u.ID == id })
}

func (b *Core) publishExactlyOnce(c *conn, m message) {
	s := c.session
	i := s.findAwaitingPubrel(m.ID)
	counts := i < 0 || b.QoS2Twice
	if i < 0 {
		i = len(s.awaitingPubrel)
		if i+1 == b.CloseAtUnreleased {
			b.end(c)
			return
		}
		s.awaitingPubrel = append(s.awaitingPubrel, awaitingPubrel{message: m})
		counts = !exceeds(i+1, b.MaxUnreleased)
	}
	if counts && b.QoS2AtPublish {
		b.route(m)
	} else if counts {
		s.awaitingPubrel[i].copiesDue++
	}
	b.answer(c, m.Publish, packet.Success)
}

func (b *Core) pubrel(c *conn, id packet.ID) {
	s, code := c.session, packet.PacketIdentifierNotFound
	if i := s.findAwaitingPubrel(id); i >= 0 {
		held := s.awaitingPubrel[i]
		s.awaitingPubrel, code = slices.Delete(s.awaitingPubrel, i, i+1), packet.Success
		for range held.copiesDue {
			b.route(held.message)
		}
	}
	b.send(c, &packet.Ack{Type: packet.PUBCOMP, ID: id, Code: code})
}

func (b *Core) route(m message) {
	if b.Record {
		b.Routed = append(b.Routed, Routed{Publish: m.Publish, ClientID: m.from})
	}
	if m.Retain {
		b.retained = slices.DeleteFunc(b.retained, func(old message) bool { return bytes.Equal(old.Topic, m.Topic) })
		if len(m.Payload) > 0 {
			b.retained = append(b.retained, m)
		}
	}
	chosen := b.chooseMembers(m)
	for _, s := range b.sessions {
		matches := s.matching(m, chosen)
		if b.CopyPerSubscription {
			for _, sub := range matches {
				b.enqueue(s, b.copyFor(m, sub))
			}
		} else if len(matches) > 0 {
			b.enqueue(s, b.copyFor(m, matches...))
		}
	}
}

// copyFor shapes a message for the subscriptions that it goes out under.
func (b *Core) copyFor(m message, subscriptions ...subscription) message {
	qos, keepRetain := subscriptions[0].QoS, false
	for _, sub := range subscriptions {
		if !b.FirstSubscriptionQoS {
			qos = max(qos, sub.QoS)
		}
		keepRetain = keepRetain || sub.RetainAsPublished
		if sub.identifier > 0 {
			m.Properties = m.Properties.WithUint(packet.SubscriptionIdentifier, sub.identifier)
		}
	}
	m.QoS, m.Retain, m.Dup = min(m.QoS, qos), m.Retain && keepRetain, false
	return m
}
