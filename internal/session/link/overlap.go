package link

import (
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A message that matches several of a device's filters is to reach it once, at the highest of their
// QoS (MQTT-3.3.4-2). Brokers send one copy at the QoS of any of them, or a copy for each. So the
// link raises filters that overlap to one QoS at the broker, and lowers each message to what the device
// was granted. copies.go withholds the further copies.

const (
	// Each filter is compared with all others, so only a session within these limits has any raised.
	maxCompared      = 128
	maxComparedBytes = 16 << 10
)

// overlaps are the filters that are compared, each with the QoS that the device is to get.
type overlaps []packet.Subscription

// overlaps returns the session's filters together with those that it asks for.
func (c *connection) overlaps(asked []protocol.Filter) (all overlaps) {
	subs := c.link.session.Subscriptions()
	count, size := subs.Stored()
	if count += len(asked); count < 2 || count > maxCompared {
		return nil
	}
	for _, f := range asked {
		all, size = append(all, f.Subscription), size+len(f.Filter)
	}
	if size > maxComparedBytes {
		return nil
	}
	for _, sub := range subs.Sorted() {
		if !sub.Leaving {
			all = append(all, sub.AsGranted())
		}
	}
	return all
}

// raised returns the QoS to ask the broker for, if that is above f's own, and otherwise 0.
func (c *connection) raised(f packet.Subscription, among overlaps) (raised packet.QoS) {
	for _, other := range among {
		if qos := min(other.QoS, c.MaxQoS); qos > max(raised, f.QoS) && string(other.Filter) != string(f.Filter) &&
			c.mayRaise(f) && c.mayRaise(other) && c.callsForRaising(other, f) {
			raised = qos
		}
	}
	return raised
}

// callsForRaising keeps a filter at QoS 0 unless the higher one has all its messages anyway. They
// would otherwise fill the broker's queue for the link, and push out those that matter.
func (c *connection) callsForRaising(higher, f packet.Subscription) bool {
	if f.QoS > 0 {
		return subscription.Overlap(higher.Filter, f.Filter)
	}
	return !c.getsCopies() && subscription.Covers(higher.Filter, f.Filter)
}

// mayRaise leaves out a filter whose messages depend on their sender or on a group's other members.
func (c *connection) mayRaise(f packet.Subscription) bool {
	_, _, shared := packet.SplitShared(f.Filter)
	return !shared && !c.dialect.forBroker(f).NoLocal
}

// raiseStored raises the session's filters as far as those in among call for, and returns the ones that have changed.
func (c *connection) raiseStored(among overlaps) (changed []*subscription.Subscription) {
	if len(among) == 0 {
		return nil
	}
	for _, sub := range c.link.session.Subscriptions().Sorted() {
		if raised := c.raised(sub.AsAsked(), among); !sub.Leaving && !sub.AtBroker.Unraisable && raised > sub.AtBroker.Raised {
			sub.AtBroker.Raised, changed = raised, append(changed, sub)
		}
	}
	return changed
}

func isRaised(m match) bool { return m.atBroker.Raised > 0 }
