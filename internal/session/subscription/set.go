// Package subscription holds what a session is subscribed to, and the SUBSCRIBE and UNSUBSCRIBE
// packets of its device that wait for an answer. Telling the broker is the link's job.
package subscription

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxFilterBytes limits a session's filters and their properties, taken together.
const maxFilterBytes = 4 << 20

// The values of the Retain Handling option.
const (
	SendRetained uint8 = iota
	SendRetainedIfNew
	SendNoRetained
)

// Subscription is a filter that the broker has granted, or has yet to forget. Its JSON keys are
// part of the stored format.
type Subscription struct {
	Filter            []byte            `json:"filter"`
	QoS               packet.QoS        `json:"qos"`
	Granted           packet.QoS        `json:"granted"`
	NoLocal           bool              `json:"no_local,omitempty"`
	RetainAsPublished bool              `json:"retain_as_published,omitempty"`
	Properties        packet.Properties `json:"properties,omitempty"`
	// NoRetained says that the device wants no retained messages for this filter.
	NoRetained bool `json:"no_retained,omitempty"`
	// Leaving says that the device has unsubscribed, and the broker has not confirmed it.
	Leaving bool `json:"leaving,omitempty"`
	// RetainedOwed says that the device may still lack retained messages that it has asked for.
	RetainedOwed bool `json:"replay_owed,omitempty"`

	// AtBroker is the link's to keep.
	AtBroker AtBroker `json:"-"`
	serial   uint32
}

// AtBroker is what a link remembers of a subscription.
type AtBroker struct {
	// RetainedAsked says that the device asked for retained messages on the present connection.
	RetainedAsked bool
	// Strikes counts how often the broker hung up on the filter, or ignored it.
	Strikes int

	// Raised is the QoS that the link asks for, if an overlap calls for more than the device's.
	// Unraisable says that the broker has refused that on the present connection.
	Raised     packet.QoS
	Unraisable bool
	// AskedIn numbers the last SUBSCRIBE for it on the present connection that was to bring retained
	// messages. UnaskedIn numbers the last that was not, and did all the same. Restoring it is neither.
	AskedIn, UnaskedIn uint32
	// EffectiveFrom is zero until the broker has granted it on the present connection.
	EffectiveFrom time.Time
}

// AsAsked returns the filter with the options that the device gave it.
func (sub *Subscription) AsAsked() packet.Subscription {
	f := packet.Subscription{Filter: sub.Filter, QoS: sub.QoS, NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished}
	if sub.NoRetained {
		f.RetainHandling = SendNoRetained
	}
	return f
}

// AsGranted is AsAsked with the QoS that the device was told.
func (sub *Subscription) AsGranted() packet.Subscription {
	f := sub.AsAsked()
	f.QoS = sub.Granted
	return f
}

// TopicFilter implements Indexed.
func (sub *Subscription) TopicFilter() []byte { return sub.Filter }

func (sub *Subscription) size() int { return len(sub.Filter) + len(sub.Properties) }

// Matches reports whether a filter, shared or not, matches a topic.
func Matches(filter, topic []byte) bool {
	_, rest, _ := packet.SplitShared(filter)
	return packet.MatchTopic(rest, topic)
}

// Set is a session's subscriptions. Each change is stored.
type Set struct {
	out        *outbox.Outbox
	limit      int
	byFilter   map[string]*Subscription
	index      Index[*Subscription]
	lastSerial uint32
	bytes      int
	leaving    int
	shared     int // of those that are not left
	watcher    Watcher
	changes    uint32
}

// Watcher is told when the device takes a filter up or leaves it.
type Watcher interface {
	FilterChanged(filter []byte, active bool)
}

// Watch replaces the watcher, which may be nil.
func (s *Set) Watch(w Watcher) { s.watcher = w }

// Changes counts how often a filter was taken up or left.
func (s *Set) Changes() uint32 { return s.changes }

func (s *Set) changed(filter []byte, active bool) {
	if s.changes++; s.watcher != nil {
		s.watcher.FilterChanged(filter, active)
	}
}

// NewSet returns an empty set.
func NewSet(out *outbox.Outbox) Set { return Set{out: out} }

// SetLimit says how many subscriptions there may be.
func (s *Set) SetLimit(limit int) { s.limit = limit }

// Len counts the subscriptions that the device has not left.
func (s *Set) Len() int { return len(s.byFilter) - s.leaving }

// Stored returns the number and the size of all, left or not.
func (s *Set) Stored() (count, bytes int) { return len(s.byFilter), s.bytes }

// AnyLeaving reports whether the broker has yet to confirm an UNSUBSCRIBE.
func (s *Set) AnyLeaving() bool { return s.leaving > 0 }

// AnyShared reports whether the device is a member of a shared subscription.
func (s *Set) AnyShared() bool { return s.shared > 0 }

func (s *Set) get(filter []byte) *Subscription { return s.byFilter[string(filter)] }

// Active returns the subscription to a filter, unless the device has left it.
func (s *Set) Active(filter []byte) *Subscription {
	if sub := s.get(filter); sub != nil && !sub.Leaving {
		return sub
	}
	return nil
}

// Has reports whether sub has been neither replaced nor removed.
func (s *Set) Has(sub *Subscription) bool { return s.get(sub.Filter) == sub }

// Sorted returns all, in the order in which they were first made.
func (s *Set) Sorted() []*Subscription {
	return slices.SortedFunc(maps.Values(s.byFilter), func(a, b *Subscription) int {
		return cmp.Compare(a.serial, b.serial)
	})
}

// Matching yields those that match a topic, left or not, in no order.
func (s *Set) Matching(topic []byte) iter.Seq[*Subscription] {
	return s.index.Matching(topic)
}

// WantsRetained reports whether subscribing to f asks for retained messages (MQTT-3.3.1-9 to -11).
func (s *Set) WantsRetained(f *protocol.Filter) bool {
	return f.RetainHandling == SendRetained || f.RetainHandling == SendRetainedIfNew && s.Active(f.Filter) == nil
}

// Grant stores a filter of a SUBSCRIBE, in place of any subscription to the same filter.
func (s *Set) Grant(f *protocol.Filter, properties packet.Properties, qos packet.QoS) *Subscription {
	old := s.Active(f.Filter)
	sub := &Subscription{
		Filter: f.Filter, QoS: f.QoS, Granted: qos, NoLocal: f.NoLocal, RetainAsPublished: f.RetainAsPublished,
		NoRetained: f.RetainHandling == SendNoRetained, Properties: properties, RetainedOwed: s.WantsRetained(f) || old != nil && old.RetainedOwed,
	}
	s.put(sub)
	return sub
}

// Leave stores an UNSUBSCRIBE as owed to the broker, and returns it unless it was owed before or
// has no room. A filter that is not known here is owed too: it may belong to an adopted session.
func (s *Set) Leave(filter []byte) *Subscription {
	if old := s.get(filter); old != nil && old.Leaving || old == nil && !s.hasRoom(len(filter), 0) {
		return nil
	}
	sub := &Subscription{Filter: filter, Leaving: true}
	s.put(sub)
	return sub
}

// RetainedDelivered notes that the device has all the retained messages that it has asked for.
func (s *Set) RetainedDelivered() {
	for _, sub := range s.Sorted() {
		s.RetainedDeliveredFor(sub)
	}
}

// RetainedDeliveredFor is RetainedDelivered for one subscription.
func (s *Set) RetainedDeliveredFor(sub *Subscription) {
	if sub.RetainedOwed {
		sub.RetainedOwed = false
		s.save(sub)
	}
}

// Remove deletes sub, unless it has been replaced.
func (s *Set) Remove(sub *Subscription) {
	if s.Has(sub) {
		delete(s.byFilter, string(sub.Filter))
		s.account(sub, -1)
		s.changed(sub.Filter, false)
		s.out.Delete(store.State, row.Subscription.Key(sub.serial))
	}
}

// Clear deletes all.
func (s *Set) Clear() {
	for _, sub := range s.Sorted() {
		s.Remove(sub)
	}
	*s = Set{out: s.out, limit: s.limit, watcher: s.watcher, changes: s.changes}
}

// Restore takes a stored row.
func (s *Set) Restore(serial uint32, value []byte) error {
	sub := &Subscription{serial: serial}
	if err := json.Unmarshal(value, sub); err != nil {
		return err
	}
	s.remember(sub)
	return nil
}

// Pack appends all in the form that Unpack reads.
func (s *Set) Pack(b []byte) []byte {
	for _, sub := range s.Sorted() {
		b = row.AppendBlock(binary.AppendUvarint(b, uint64(sub.serial)), row.JSON(sub))
	}
	return b
}

// Unpack takes the rest of r.
func (s *Set) Unpack(r *row.Reader) {
	for len(r.Rest) > 0 {
		_ = s.Restore(uint32(r.Uvarint()), r.Block()) // Pack has encoded it
	}
}

// hasRoom reports whether one more filter keeps within the limits, beside others that are pending.
func (s *Set) hasRoom(size, pending int) bool {
	return len(s.byFilter)+pending < s.limit && s.bytes+size <= maxFilterBytes
}

func (s *Set) put(sub *Subscription) {
	sub.serial = s.lastSerial + 1
	if old := s.get(sub.Filter); old != nil {
		sub.serial = old.serial
		s.account(old, -1)
	}
	s.remember(sub)
	s.save(sub)
	s.changed(sub.Filter, !sub.Leaving)
}

func (s *Set) remember(sub *Subscription) {
	if s.byFilter == nil {
		s.byFilter = map[string]*Subscription{}
	}
	s.byFilter[string(sub.Filter)] = sub
	s.lastSerial = max(s.lastSerial, sub.serial)
	s.account(sub, +1)
}

func (s *Set) account(sub *Subscription, sign int) {
	if sign > 0 {
		s.index.Add(sub)
	} else {
		s.index.Remove(sub)
	}
	s.bytes += sign * sub.size()
	if sub.Leaving {
		s.leaving += sign
	} else if _, _, shared := packet.SplitShared(sub.Filter); shared {
		s.shared += sign
	}
}

func (s *Set) save(sub *Subscription) {
	s.out.Put(store.State, row.Subscription.Key(sub.serial), row.JSON(sub))
}
