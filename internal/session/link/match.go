package link

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// match is a filter of the device that a message's topic matches.
type match struct {
	// Subscription has the QoS that the device is to get.
	packet.Subscription
	properties packet.Properties // of its SUBSCRIBE
	atBroker   subscription.AtBroker
	// requested says that the broker has yet to answer its SUBSCRIBE.
	requested bool
	// retainedOwed says that the device may still lack retained messages that it has asked for.
	retainedOwed bool
}

type matches []match

// usualMatches is how many fit in the room that a caller of matching makes.
const usualMatches = 4

// matching appends the filters that match a topic, apart from those that the device has left.
func (c *connection) matching(room matches, topic []byte) matches {
	subs := c.link.session.Subscriptions()
	for i, f := range c.beingRequested() {
		if subscription.Matches(f.Filter, topic) {
			x, wantsRetained := c.exchange, subs.WantsRetained(&f)
			room = append(room, match{
				Subscription: f.Subscription, properties: x.request.Properties, requested: true, retainedOwed: wantsRetained,
				atBroker: c.afterRequest(x, i, wantsRetained),
			})
		}
	}
	for sub := range subs.Matching(topic) {
		if !sub.Leaving {
			room = append(room, match{Subscription: sub.AsGranted(), properties: sub.Properties, atBroker: sub.AtBroker, retainedOwed: sub.RetainedOwed})
		}
	}
	return room
}

func (ms matches) some(holds func(match) bool) bool { return slices.ContainsFunc(ms, holds) }

func (ms matches) count(holds func(match) bool) (n int) {
	for _, m := range ms {
		if holds(m) {
			n++
		}
	}
	return n
}

// narrow keeps those for which holds, unless that would leave none. It may overwrite ms.
func (ms matches) narrow(holds func(match) bool) matches {
	if !ms.some(holds) {
		return ms
	}
	return slices.DeleteFunc(ms, func(m match) bool { return !holds(m) })
}

func (ms matches) highestQoS() (highest packet.QoS) {
	for _, m := range ms {
		highest = max(highest, m.QoS)
	}
	return highest
}

// identify gives a message the Subscription Identifiers of all, in place of any that it has (MQTT-3.3.4-4).
func (ms matches) identify(p *packet.Publish) {
	var ids []uint32
	for _, m := range ms {
		if id, has := m.properties.Uint(packet.SubscriptionIdentifier); has {
			ids = append(ids, id)
		}
	}
	if _, has := p.Properties.Uint(packet.SubscriptionIdentifier); !has && len(ids) == 0 {
		return
	}
	slices.Sort(ids)
	p.Properties = p.Properties.Without(packet.SubscriptionIdentifier)
	for _, id := range slices.Compact(ids) {
		p.Properties = append(p.Properties, packet.Properties{}.WithUint(packet.SubscriptionIdentifier, id)...)
	}
}
