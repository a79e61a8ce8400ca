package lenient

import (
	"bytes"
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

type subscription struct {
	packet.Subscription
	identifier uint32
}

// takes reports whether a subscription of the session s matches m, and whether it is shared.
func (sub subscription) takes(s *session, m message) (matches, shared bool) {
	_, filter, shared := packet.SplitShared(sub.Filter)
	return packet.MatchTopic(filter, m.Topic) && (!sub.NoLocal || m.from != s.id), shared
}

// matching returns the session's subscriptions that take m. A shared one counts
// only if the session is its chosen member.
func (s *session) matching(m message, chosen map[string]*session) []subscription {
	var matching []subscription
	for _, sub := range s.subscriptions {
		if matches, shared := sub.takes(s, m); matches && (!shared || chosen[string(sub.Filter)] == s) {
			matching = append(matching, sub)
		}
	}
	return matching
}

func (s *session) findSubscription(filter []byte) int {
	return slices.IndexFunc(s.subscriptions, func(sub subscription) bool { return bytes.Equal(sub.Filter, filter) })
}

func isBadSubscription(sub packet.Subscription) bool {
	levels := bytes.Split(sub.Filter, []byte("/"))
	for i, level := range levels {
		if len(level) > 1 && bytes.ContainsAny(level, "+#") || string(level) == "#" && i < len(levels)-1 {
			return true
		}
	}
	return len(sub.Filter) == 0 || !wellFormed(sub.Filter) || sub.QoS > 2
}

func isShared(sub packet.Subscription) bool {
	_, _, shared := packet.SplitShared(sub.Filter)
	return shared
}

func (b *Core) subscribe(c *conn, request *packet.Subscribe) {
	if request.ID == 0 || len(request.Subscriptions) == 0 || slices.ContainsFunc(request.Subscriptions, isBadSubscription) {
		b.hangUp(c, packet.MalformedPacket)
		return
	}
	if b.HangUpOnShares && slices.ContainsFunc(request.Subscriptions, isShared) {
		b.end(c)
		return
	}
	if exceeds(len(request.Subscriptions), b.MaxFilters) {
		return
	}
	identifier, _ := request.Properties.Uint(packet.SubscriptionIdentifier)
	suback := &packet.Suback{ID: request.ID}
	var retained []message
	for _, asked := range request.Subscriptions {
		if slices.Contains(b.RefuseSubscribe, string(asked.Filter)) || bytes.ContainsAny(asked.Filter, b.ForbiddenRunes) {
			suback.Codes = append(suback.Codes, packet.NotAuthorized)
			continue
		}
		suback.Codes = append(suback.Codes, packet.Code(asked.QoS))
		sub := b.understand(c, subscription{asked, identifier})
		isNew := c.session.add(sub)
		if b.IgnoreRetainHandling || sub.RetainHandling == 0 || sub.RetainHandling == 1 && isNew {
			retained = append(retained, b.retainedFor(sub)...)
		}
	}
	if !b.RetainedBeforeSuback {
		b.send(c, suback)
	}
	for _, m := range retained {
		b.enqueue(c.session, m)
	}
	if b.RetainedBeforeSuback {
		b.send(c, suback)
	}
}

// understand returns a subscription with the options that the broker will act on.
func (b *Core) understand(c *conn, sub subscription) subscription {
	sub.NoLocal = (sub.NoLocal || c.bridge) && !b.IgnoreNoLocal
	sub.RetainAsPublished = (sub.RetainAsPublished || c.bridge) && !b.IgnoreRetainAsPublished
	if b.IgnoreSubscriptionIDs {
		sub.identifier = 0
	}
	return sub
}

func (s *session) add(sub subscription) (isNew bool) {
	if i := s.findSubscription(sub.Filter); i >= 0 {
		s.subscriptions[i] = sub
		return false
	}
	s.subscriptions = append(s.subscriptions, sub)
	return true
}

func (b *Core) retainedFor(sub subscription) []message {
	sub.RetainAsPublished = true
	if b.RetainedAtQoS0 {
		sub.QoS = 0
	}
	var retained []message
	for _, m := range b.retained {
		if packet.MatchTopic(sub.Filter, m.Topic) {
			retained = append(retained, b.copyFor(m, sub))
		}
	}
	return retained
}

func (b *Core) unsubscribe(c *conn, request *packet.Unsubscribe) {
	if request.ID == 0 || len(request.Filters) == 0 {
		b.hangUp(c, packet.MalformedPacket)
		return
	}
	s, unsuback := c.session, &packet.Unsuback{ID: request.ID}
	for _, filter := range request.Filters {
		code := packet.NoSubscriptionExisted
		if i := s.findSubscription(filter); i >= 0 {
			s.subscriptions, code = slices.Delete(s.subscriptions, i, i+1), packet.Success
		}
		unsuback.Codes = append(unsuback.Codes, code)
	}
	b.send(c, unsuback)
}
