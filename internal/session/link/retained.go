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

type topicSet map[uint64]struct{}

func (s *topicSet) add(topic uint64) {
	if *s == nil {
		*s = topicSet{}
	}
	(*s)[topic] = struct{}{}
}

// see notes that the device gets a message on a topic, and reports whether it is the first.
func (r *retained) see(p *packet.Publish, now time.Time) bool {
	topic := queue.Digest(p.Topic, nil)
	if _, seen := r.seen.Get()[topic]; seen {
		return false
	}
	if p.Retain {
		r.settles = now.Add(retainedSettleTime)
	}
	if len(r.seen.Get()) < maxRetainedTopics {
		r.seen.Edit().add(topic)
	}
	return true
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
		seen.add(reader.Uint64())
	}
	r.seen = row.Restored(seen)
}

// unaskedRetained reports whether a message comes only because the link has subscribed again, and
// is no news to the device. A value may have changed while the link was down, so in doubt it is news.
func (c *connection) unaskedRetained(p *packet.Publish) bool {
	l := c.link
	if !p.Retain && l.retained.settles.IsZero() {
		return false
	}
	subs := l.session.Subscriptions()
	subscribed, owed, wanted := false, false, false
	asked := l.login.Bridge // a bridge gets RETAIN as published
	for _, f := range c.beingRequested() {
		if subscription.Matches(f.Filter, p.Topic) {
			subscribed = true
			if subs.WantsRetained(&f) || f.RetainAsPublished {
				asked, owed = true, true
			}
		}
	}
	for sub := range subs.Matching(p.Topic) {
		if !sub.Leaving {
			subscribed = true
			owed, wanted = owed || sub.RetainedOwed, wanted || !sub.NoRetained
			asked = asked || sub.AtBroker.RetainedAsked || sub.RetainAsPublished
		}
	}
	news := owed && l.retained.see(p, l.clock.Now())
	return p.Retain && subscribed && !asked && !news && (!wanted || l.known.has(p))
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
