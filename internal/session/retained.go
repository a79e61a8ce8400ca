package session

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// replaySettleTime is how long after its last message a replay counts as
	// over. No packet marks its end.
	replaySettleTime = 5 * time.Second
	maxReplayTopics  = 1024
)

// replay is the retained messages that a device has asked for by subscribing.
// If the link breaks before it settles, the next link completes it.
type replay struct {
	// seen are the digests of the topics that the device has had since.
	seen    map[uint64]struct{}
	settles time.Time
}

// asksReplay reports whether a device's filter asks for retained messages (MQTT-3.3.1-9 to -11).
func (s *Session) asksReplay(w *wish) bool {
	return w.retainHandling == replayAlways || w.retainHandling == replayIfNew && s.subscriptions.active(w.Filter) == nil
}

// beingSubscribed reports whether the broker is at work on a device's filter that matches topic.
func (s *Session) beingSubscribed(topic []byte) bool {
	if x := s.link.exchange; x != nil && x.request != nil {
		for _, sub := range x.subs {
			if matches(sub.Filter, topic) {
				return true
			}
		}
	}
	return false
}

// unaskedReplay reports whether a message comes only because the link has subscribed again.
func (s *Session) unaskedReplay(p *packet.Publish) bool {
	if !p.Retain && s.replay.settles.IsZero() {
		return false
	}
	requested := s.replayRequested(p.Topic)
	known, owed := s.beingSubscribed(p.Topic), false
	asked := s.login.Bridge || requested // a bridge gets RETAIN as published
	for _, sub := range s.subscriptions.byFilter {
		if !sub.Leaving && matches(sub.Filter, p.Topic) {
			known = true
			owed = owed || sub.ReplayOwed
			asked = asked || sub.asked || sub.RetainAsPublished
		}
	}
	news := (owed || requested) && s.see(p)
	return p.Retain && known && !asked && !news
}

// replayRequested reports whether a filter that the broker is at work on lets RETAIN 1 through on topic.
func (s *Session) replayRequested(topic []byte) bool {
	if x := s.link.exchange; x != nil && x.request != nil {
		for _, w := range x.request.open[:len(x.subs)] {
			if (s.asksReplay(w) || w.RetainAsPublished) && matches(w.Filter, topic) {
				return true
			}
		}
	}
	return false
}

// see notes that the device gets a message on a topic, and reports whether it is the first.
func (s *Session) see(p *packet.Publish) bool {
	topic := digest(p.Topic, nil)
	if _, seen := s.replay.seen[topic]; seen {
		return false
	}
	if p.Retain {
		s.replay.settles = s.now.Add(replaySettleTime)
	}
	if len(s.replay.seen) < maxReplayTopics {
		s.replay.remember(topic)
		s.outbox.replayChanged = true
	}
	return true
}

func (r *replay) remember(topic uint64) {
	if r.seen == nil {
		r.seen = map[uint64]struct{}{}
	}
	r.seen[topic] = struct{}{}
}

func (s *Session) forgetSeen() {
	if len(s.replay.seen) > 0 {
		s.replay.seen = nil
		s.outbox.replayChanged = true
	}
}

func (s *Session) settleReplay() {
	if len(s.subscriptions.unsynced) > 0 || s.link.exchange != nil {
		s.replay.settles = s.now.Add(replaySettleTime)
		return
	}
	s.forgetSeen()
	s.replay.settles = time.Time{}
	for _, sub := range s.subscriptions.sorted() {
		if sub.ReplayOwed {
			sub.ReplayOwed = false
			sub.save(&s.outbox)
		}
	}
}
