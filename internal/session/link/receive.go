package link

import (
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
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
	case c.unaskedRetained(p):
		l.out.NoteTopic(notice.UnaskedRetained, p.Topic)
	case l.session.Deliver(p):
		l.known.delivered(p)
	}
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
