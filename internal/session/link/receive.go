package link

import (
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// brokerPublished acknowledges a message and gives it to the session. A QoS 2
// one is delivered at once, since some brokers never send its PUBREL.
func (c *connection) brokerPublished(p *packet.Publish) {
	l := c.link
	situation := l.session.Situation()
	if p.QoS > 0 && (situation.StoreFull || c.outOfRoom) {
		c.outOfRoom = true
		l.out.NoteTopic(notice.NotStored, p.Topic)
		return
	}
	c.Acknowledge(p.QoS, p.ID, packet.Success)
	l.out.Charge(4)
	if p.QoS == 2 {
		digest := queue.Digest(p.Topic, p.Payload)
		if l.receipts.Repeats(p.ID, digest) {
			return
		}
		l.receipts.Add(p.ID, digest)
	}
	switch {
	case situation.Ended:
		l.out.NoteTopic(notice.SessionEnded, p.Topic)
	case c.onlyLeftFiltersMatch(p.Topic):
		l.out.NoteTopic(notice.Unsubscribed, p.Topic)
	default:
		c.deliver(p)
	}
}

// deliver gives the session a message as the device's filters would have it from a faultless broker.
func (c *connection) deliver(p *packet.Publish) {
	l := c.link
	ms := c.matching(make(matches, 0, usualMatches), p.Topic)
	replay, last := c.isReplay(p, ms), c.lastSighting(p, ms)
	if replay && c.unaskedRetained(p, ms, last) {
		l.out.NoteTopic(notice.UnaskedRetained, p.Topic)
		return
	}
	// Where the link has changed which filters a message stands for, the broker's QoS and identifiers no longer hold.
	raised, regrouped := ms.some(isRaised), false
	if replay {
		ms = ms.takersOfReplay(last)
	} else if ms, regrouped = c.takersOfLive(p, ms); regrouped && len(ms) == 0 {
		return
	}
	if raised || regrouped {
		p.QoS = min(p.QoS, ms.highestQoS())
	}
	if regrouped || c.dialect.lacks.Has(upstream.SubscriptionIDs) {
		ms.identify(p)
	}
	if l.session.Deliver(p) {
		l.known.delivered(p)
	}
}

// takersOfLive returns the filters that a live message is for, and whether the broker has sent it for
// others. It may overwrite ms.
func (c *connection) takersOfLive(p *packet.Publish, ms matches) (_ matches, regrouped bool) {
	counts := c.link.out.Counts()
	if c.exchange != nil && p.QoS > 0 {
		c.exchange.busy = true
	}
	place := c.placeAmongCopies(p, ms)
	if place == furtherCopy {
		counts.Copies++
		return nil, true
	}
	ms, isEcho := c.withoutEcho(p, ms.narrow(func(m match) bool { return !m.requested }))
	if isEcho && len(ms) == 0 {
		counts.Echoes++
		c.link.known.delivered(p) // the device has this value, as it has sent it
	}
	return ms, isEcho || place == firstCopy
}

// onlyLeftFiltersMatch reports whether a topic reaches the link only through
// filters that the device has left (MQTT-3.10.4-2).
func (c *connection) onlyLeftFiltersMatch(topic []byte) bool {
	subs := c.link.session.Subscriptions()
	if !subs.AnyLeaving() {
		return false
	}
	for _, f := range c.beingRequested() {
		if subscription.Matches(f.Filter, topic) {
			return false
		}
	}
	left := false
	for sub := range subs.Matching(topic) {
		if !sub.Leaving {
			return false
		}
		left = true
	}
	return left
}
