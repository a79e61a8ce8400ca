package sharedlink

import (
	"maps"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A broker that hangs up on a message does not say which. So the sessions that sent last become
// suspects, and publish on the side connection for a while, one at a time. A hang-up there is proof.

const (
	// A message that the broker has hung up on alone maxStrikes times is a dead letter.
	maxStrikes = 3
	// A suspect's time on the side doubles with each suspicion, and with each proof.
	minProbation = 2 * time.Second
	maxProbation = time.Hour
	// After a proof, it also waits before its next message.
	minPause = 100 * time.Millisecond
	maxPause = 10 * time.Second
	// A topic's QoS 0 messages are dropped for barTime after the broker has hung up on one.
	barTime      = time.Minute
	maxBarred    = 16
	maxSuspects  = 1 << 16
	forgiveAfter = 10 * time.Minute
)

type suspects struct {
	hub  *Hub
	byID map[string]*suspect
	// lastSenders were under way when the broker hung up on the publisher, at which time the receiver had had losses.
	lastSenders []*sender
	losses      uint32
}

type suspect struct {
	suspicions, proofs int
	// until ends its time on the side, and notBefore its pause.
	until, notBefore time.Time
	barred           map[uint64]time.Time
}

func doubled(least time.Duration, times int, most time.Duration) time.Duration {
	return min(least<<min(max(times-1, 0), 20), most)
}

func (ss *suspects) holds(clientID string) bool {
	s := ss.byID[clientID]
	return s != nil && !ss.hub.clock.Due(s.until)
}

func (ss *suspects) of(clientID string) *suspect {
	now := ss.hub.clock.Now()
	s := ss.byID[clientID]
	if s != nil && now.Sub(s.until) < forgiveAfter {
		return s
	}
	if len(ss.byID) >= maxSuspects {
		maps.DeleteFunc(ss.byID, func(_ string, s *suspect) bool { return s.proofs == 0 || now.After(s.until) })
	}
	if len(ss.byID) >= maxSuspects {
		clear(ss.byID)
	}
	s = new(suspect)
	ss.byID[clientID] = s
	return s
}

func (ss *suspects) noteHangUp(lastSenders []*sender) {
	ss.lastSenders, ss.losses = lastSenders, ss.hub.receiver.losses
	if !ss.hub.receiver.up && !ss.hub.storeFull {
		ss.lastSenders = nil
	}
}

// judgeHangUp follows the next connect. If the receiver was lost too, the broker or the network was the cause.
func (ss *suspects) judgeHangUp() {
	h, lastSenders := ss.hub, ss.lastSenders
	if ss.lastSenders = nil; ss.losses != h.receiver.losses || len(lastSenders) == 0 {
		return
	}
	suspected := map[string]bool{}
	for _, last := range lastSenders {
		if suspected[last.clientID] {
			continue
		}
		suspected[last.clientID] = true
		s := ss.of(last.clientID)
		s.suspicions++
		s.until = h.clock.In(doubled(minProbation, s.suspicions+s.proofs, maxProbation))
		if sender := h.publisher.senders[last.clientID]; sender != nil {
			sender.aside, sender.toClear = true, len(sender.waiting)
		}
	}
	h.prompt.NoteMany(notice.Suspects, nil, uint64(len(suspected)), packet.Success)
}

// convict is for a sender that alone can have been the cause. The others have nothing held against them.
func (ss *suspects) convict(guilty *sender) *suspect {
	h, s := ss.hub, ss.of(guilty.clientID)
	if s.proofs++; s.proofs == 1 {
		for _, other := range ss.byID {
			other.suspicions = min(other.suspicions, other.proofs)
		}
	}
	s.until, s.notBefore = h.clock.In(doubled(minProbation, s.suspicions+s.proofs, maxProbation)), h.clock.In(doubled(minPause, s.proofs, maxPause))
	guilty.aside = true
	return s
}

func (s *suspect) bar(topic []byte, now time.Time) {
	if s.barred == nil || len(s.barred) >= maxBarred {
		s.barred = map[uint64]time.Time{}
	}
	s.barred[queue.Digest(topic, nil)] = now.Add(barTime)
}

func (s *suspect) bars(topic []byte, now time.Time) bool {
	return now.Before(s.barred[queue.Digest(topic, nil)])
}
