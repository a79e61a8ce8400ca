package link

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// retainedSettleTime is how long after the last of them a subscription's
	// retained messages count as complete. No packet marks their end.
	retainedSettleTime = 5 * time.Second
	maxRetainedTopics  = 1024
)

// retained follows the retained messages that a device has asked for by subscribing.
// If the connection breaks before they settle, the next one brings the rest.
type retained struct {
	// seen are the digests of the topics that the device has had since it asked.
	seen    row.Tracked[topicSet]
	settles time.Time
}

// topicSet has for each topic how many of the link's SUBSCRIBE packets preceded its last message.
// That number is not stored.
type topicSet map[uint64]uint32

func (s *topicSet) add(topic uint64, subscribes uint32) {
	if *s == nil {
		*s = topicSet{}
	}
	(*s)[topic] = subscribes
}

// sighting is when the device last got a message on a topic for which it is owed retained messages.
type sighting struct {
	none bool
	// subscribes is how many SUBSCRIBE packets preceded it.
	subscribes uint32
}

// see notes that the device gets a message on a topic, and returns the time before.
func (r *retained) see(p *packet.Publish, subscribes uint32, now time.Time) sighting {
	topic := queue.Digest(p.Topic, nil)
	if before, seen := r.seen.Get()[topic]; seen {
		r.seen.Get()[topic] = subscribes
		return sighting{subscribes: before}
	}
	if p.Retain {
		r.settles = now.Add(retainedSettleTime)
	}
	if len(r.seen.Get()) < maxRetainedTopics {
		r.seen.Edit().add(topic, subscribes)
	}
	return sighting{none: true}
}

func (r *retained) forgetSeen() {
	if len(r.seen.Get()) > 0 {
		*r.seen.Edit() = nil
	}
}

// save returns nil for no topics, which deletes the row.
func (r *retained) save() (value []byte) {
	for _, topic := range slices.Sorted(maps.Keys(r.seen.Save())) {
		value = binary.BigEndian.AppendUint64(value, topic)
	}
	return value
}

func (r *retained) restore(reader *row.Reader) {
	var seen topicSet
	for len(reader.Rest) > 0 && !reader.CutOff {
		seen.add(reader.Uint64(), 0)
	}
	r.seen = row.Restored(seen)
}

// isReplay reports whether a message comes for a SUBSCRIBE, and not because it was just published.
func (c *connection) isReplay(p *packet.Publish, ms matches) bool {
	return p.Retain && !ms.some(func(m match) bool { return c.dialect.keepsRetain(m.Subscription) })
}

// lastSighting is the zero sighting unless one of ms is owed retained messages.
func (c *connection) lastSighting(p *packet.Publish, ms matches) sighting {
	l := c.link
	if !p.Retain && l.retained.settles.IsZero() || !ms.some(func(m match) bool { return m.retainedOwed }) {
		return sighting{}
	}
	return l.retained.see(p, l.subscribes, l.clock.Now())
}

// unaskedRetained reports whether a replay comes only because the link has subscribed, and is no
// news to the device. A value may have changed while the link was down, so in doubt it is news.
func (c *connection) unaskedRetained(p *packet.Publish, ms matches, last sighting) bool {
	l := c.link
	wanted, asked := false, false
	var askedIn, owedFor, unaskedIn uint32
	for _, m := range ms {
		asked = asked || m.atBroker.RetainedAsked
		wanted = wanted || !m.requested && m.RetainHandling != subscription.SendNoRetained
		askedIn, unaskedIn = max(askedIn, m.atBroker.AskedIn), max(unaskedIn, m.atBroker.UnaskedIn)
		if m.retainedOwed {
			owedFor = max(owedFor, m.atBroker.AskedIn)
		}
	}
	switch {
	case last.none || len(ms) == 0:
		return false
	case asked && !l.known.hasAny(p.Topic):
		return false // it may have been behind a backlog
	case unaskedIn > askedIn && last.subscribes >= owedFor:
		// The broker ignores Retain Handling, and the device has what it asked for before (MQTT-3.3.1-10, -11).
		return !wanted || !l.clock.Now().Before(c.restoreSettles) || l.known.has(p)
	}
	return !asked && (!wanted || l.known.has(p))
}

// takersOfReplay returns the last filters to have asked for a replayed message, and any earlier
// ones that still wait for it. It may overwrite ms.
func (ms matches) takersOfReplay(seen sighting) matches {
	var last uint32
	for _, m := range ms {
		last = max(last, m.atBroker.AskedIn)
	}
	return ms.narrow(func(m match) bool {
		waits := m.retainedOwed && m.atBroker.AskedIn > seen.subscribes
		return waits || m.atBroker.AskedIn == last && (last > 0 || m.RetainHandling != subscription.SendNoRetained)
	})
}

func (c *connection) settleRetained() {
	l := c.link
	if len(c.unsynced) > 0 || c.exchange != nil {
		l.retained.settles = l.clock.In(retainedSettleTime)
		return
	}
	l.retained.forgetSeen()
	l.retained.settles = time.Time{}
	l.session.Subscriptions().RetainedDelivered()
}
