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

// see notes that the device gets a message on a topic. It reports whether that is the first, and
// otherwise how many SUBSCRIBE packets preceded the last.
func (r *retained) see(p *packet.Publish, subscribes uint32, now time.Time) (first bool, before uint32) {
	topic := queue.Digest(p.Topic, nil)
	if before, seen := r.seen.Get()[topic]; seen {
		r.seen.Get()[topic] = subscribes
		return false, before
	}
	if p.Retain {
		r.settles = now.Add(retainedSettleTime)
	}
	if len(r.seen.Get()) < maxRetainedTopics {
		r.seen.Edit().add(topic, subscribes)
	}
	return true, 0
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

// unaskedRetained reports whether a message comes only because the link has subscribed, and is no
// news to the device. A value may have changed while the link was down, so in doubt it is news.
func (c *connection) unaskedRetained(p *packet.Publish, ms matches) bool {
	l := c.link
	if !p.Retain && l.retained.settles.IsZero() {
		return false
	}
	owed, wanted, asked := false, false, false
	var askedIn, owedFor, unaskedIn uint32
	for _, m := range ms {
		owed, asked = owed || m.retainedOwed, asked || m.atBroker.RetainedAsked
		wanted = wanted || !m.requested && m.RetainHandling != subscription.SendNoRetained
		askedIn, unaskedIn = max(askedIn, m.atBroker.AskedIn), max(unaskedIn, m.atBroker.UnaskedIn)
		if m.retainedOwed {
			owedFor = max(owedFor, m.atBroker.AskedIn)
		}
	}
	var news bool
	var lastGot uint32
	if owed {
		news, lastGot = l.retained.see(p, l.subscribes, l.clock.Now())
	}
	switch {
	case news || len(ms) == 0 || !c.isReplay(p, ms):
		return false
	case unaskedIn > askedIn && lastGot >= owedFor:
		// The broker ignores Retain Handling, and the device has what it asked for before (MQTT-3.3.1-10, -11).
		return !wanted || !l.clock.Now().Before(c.restoreSettles) || l.known.has(p)
	}
	return !asked && (!wanted || l.known.has(p))
}

// lastToAskForRetained returns the filters that a replayed message is for. It may overwrite ms.
func (ms matches) lastToAskForRetained() matches {
	var last uint32
	for _, m := range ms {
		last = max(last, m.atBroker.AskedIn)
	}
	return ms.narrow(func(m match) bool {
		return m.atBroker.AskedIn == last && (last > 0 || m.RetainHandling != subscription.SendNoRetained)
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
