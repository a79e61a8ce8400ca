package session

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxFilterBytes limits a session's filters and their properties, taken together.
const maxFilterBytes = 4 << 20

// subscription is a filter that the broker has granted, or has yet to forget.
type subscription struct {
	Filter            []byte            `json:"filter"`
	QoS               packet.QoS        `json:"qos"`
	Granted           packet.QoS        `json:"granted"`
	NoLocal           bool              `json:"no_local,omitempty"`
	RetainAsPublished bool              `json:"retain_as_published,omitempty"`
	Properties        packet.Properties `json:"properties,omitempty"`
	// Leaving says that the device has unsubscribed, and the broker has not confirmed it.
	Leaving bool `json:"leaving,omitempty"`
	// ReplayOwed says that the device may still lack retained messages it has asked for.
	ReplayOwed bool `json:"replay_owed,omitempty"`

	serial  uint32
	asked   bool // the device itself subscribed on the present link
	strikes int
}

func (sub *subscription) size() int {
	return len(sub.Filter) + len(sub.Properties)
}

func matches(filter, topic []byte) bool {
	_, rest, _ := packet.SplitShared(filter)
	return packet.MatchTopic(rest, topic)
}

// subscriptions are a session's filters.
type subscriptions struct {
	byFilter   map[string]*subscription
	lastSerial uint32
	bytes      int
	leaving    int
	// unsynced are those that the present link has yet to tell the broker of.
	unsynced []*subscription
}

func (subs *subscriptions) get(filter []byte) *subscription {
	return subs.byFilter[string(filter)]
}

// active returns the subscription to a filter, unless the device has left it.
func (subs *subscriptions) active(filter []byte) *subscription {
	if sub := subs.get(filter); sub != nil && !sub.Leaving {
		return sub
	}
	return nil
}

// sorted returns them in the order in which they were first made.
func (subs *subscriptions) sorted() []*subscription {
	return slices.SortedFunc(maps.Values(subs.byFilter), func(a, b *subscription) int {
		return cmp.Compare(a.serial, b.serial)
	})
}

func (subs *subscriptions) account(sub *subscription, sign int) {
	subs.bytes += sign * sub.size()
	if sub.Leaving {
		subs.leaving += sign
	}
}

func (subs *subscriptions) remember(sub *subscription) {
	if subs.byFilter == nil {
		subs.byFilter = map[string]*subscription{}
	}
	subs.byFilter[string(sub.Filter)] = sub
	subs.lastSerial = max(subs.lastSerial, sub.serial)
	subs.account(sub, +1)
}

// put stores a subscription, in place of any to the same filter.
func (subs *subscriptions) put(o *outbox, sub *subscription) {
	sub.serial = subs.lastSerial + 1
	if old := subs.get(sub.Filter); old != nil {
		sub.serial = old.serial
		subs.account(old, -1)
	}
	subs.remember(sub)
	sub.save(o)
}

func (sub *subscription) save(o *outbox) {
	o.put(store.State, rowSubscription.key(sub.serial), encodeJSON(sub))
}

// current reports whether sub has been neither replaced nor removed.
func (subs *subscriptions) current(sub *subscription) bool {
	return subs.get(sub.Filter) == sub
}

func (subs *subscriptions) remove(o *outbox, sub *subscription) {
	if subs.current(sub) {
		delete(subs.byFilter, string(sub.Filter))
		subs.account(sub, -1)
		o.delete(store.State, rowSubscription.key(sub.serial))
	}
}

func (subs *subscriptions) clear(o *outbox) {
	for _, sub := range subs.sorted() {
		subs.remove(o, sub)
	}
	*subs = subscriptions{}
}

// reconnect has all of them sent again, since Session Present cannot be trusted.
func (subs *subscriptions) reconnect() {
	subs.unsynced = subs.sorted()
	for _, sub := range subs.unsynced {
		sub.asked = false
	}
}

// roomFor reports whether one more filter of that size keeps within the limits.
func (s *Session) roomFor(size, pending int) bool {
	subs := &s.subscriptions
	return len(subs.byFilter)+pending < s.settings.MaxSubscriptions && subs.bytes+size <= maxFilterBytes
}

// hasLeft reports whether a topic reaches the link only through a filter that
// the device has left (MQTT-3.10.4-2).
func (s *Session) hasLeft(topic []byte) bool {
	if s.subscriptions.leaving == 0 || s.beingSubscribed(topic) {
		return false
	}
	left := false
	for _, sub := range s.subscriptions.byFilter {
		if matches(sub.Filter, topic) {
			if !sub.Leaving {
				return false
			}
			left = true
		}
	}
	return left
}
