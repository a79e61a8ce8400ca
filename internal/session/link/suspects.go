package link

import (
	"hash/crc32"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
)

const (
	// A topic or filter is barred for barTime once the broker has hung up on it alone barStrikes times.
	barStrikes  = 2
	barTime     = time.Minute
	maxSuspects = 64

	// A hang-up is put down to the QoS 0 messages that were sent within qos0Span before it.
	qos0Span        = time.Second
	maxRecentTopics = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum stands for a topic, a filter or a payload. It is stored.
func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// suspects are the topics or filters that were under way when the broker hung up, by checksum.
// Each is sent alone from then on, until the broker either takes it or hangs up again.
type suspects map[uint32]suspect

type suspect struct {
	strikes     int
	barredUntil time.Time
}

// blame counts a hang-up, and reports whether the suspect was one before.
func (s *suspects) blame(key uint32, alone bool, now time.Time) (again bool) {
	known, again := (*s)[key]
	if *s == nil || !again && len(*s) >= maxSuspects {
		*s = suspects{}
	}
	if alone {
		if known.strikes++; known.strikes >= barStrikes {
			known.barredUntil = now.Add(barTime)
		}
	}
	(*s)[key] = known
	return again
}

func (s suspects) has(key uint32) bool {
	_, found := s[key]
	return found
}

func (s suspects) barred(key uint32, now time.Time) bool { return now.Before(s[key].barredUntil) }

// recentQoS0 are the QoS 0 messages that the broker is not yet known to have taken. They have no
// acknowledgement, so only the answer to a later ping can show that.
type recentQoS0 struct {
	topics    []uint32
	lastTopic []byte
	sentAt    time.Time
	// pingsBefore is how many pings were sent before the last of them.
	pingsBefore uint32
	// onTrial says that the last one is a suspect. Nothing more is published until it is cleared.
	onTrial bool
}

// unconfirmedQoS0 reports whether the broker may not yet have read a QoS 0 message.
func (c *connection) unconfirmedQoS0() bool {
	return len(c.recent.topics) > 0 && (c.recent.onTrial || !c.link.clock.Due(c.recent.sentAt.Add(qos0Span)))
}

// maySendQoS0 notes a message that is about to be sent, unless its topic is barred.
func (c *connection) maySendQoS0(topic []byte) bool {
	l, r, key := c.link, &c.recent, checksum(topic)
	if l.suspectTopics.barred(key, l.clock.Now()) {
		l.out.NoteTopic(notice.HangsUpOnQoS0, topic)
		return false
	}
	if !c.unconfirmedQoS0() {
		r.topics = r.topics[:0]
	}
	if !slices.Contains(r.topics, key) {
		if len(r.topics) == maxRecentTopics {
			r.topics = slices.Delete(r.topics, 0, 1)
		}
		r.topics = append(r.topics, key)
		const maxAudited = 256
		r.lastTopic = append(r.lastTopic[:0], topic[:min(len(topic), maxAudited)]...)
	}
	r.sentAt, r.pingsBefore, r.onTrial = l.clock.Now(), c.pings.Sent, l.suspectTopics.has(key)
	return true
}

// proveHarmless sends a ping behind a suspect.
func (c *connection) proveHarmless() {
	if c.recent.onTrial && c.pings.Sent == c.recent.pingsBefore {
		c.ping()
	}
}

func (c *connection) confirmQoS0() {
	r := &c.recent
	if c.pings.Answered <= r.pingsBefore {
		return
	}
	for _, key := range r.topics {
		delete(c.link.suspectTopics, key)
	}
	r.topics, r.onTrial = r.topics[:0], false
}

// judgeFirstHangUp audits the QoS 0 message that was sent last, unless an outage explains the loss.
func (l *Own) judgeFirstHangUp(a absence) {
	switch topic := []byte(a.afterTopic); {
	case len(topic) == 0:
	case a.outage || a.lostTogether:
		delete(l.suspectTopics, checksum(topic))
	default:
		l.out.NoteTopic(notice.HangsUpOnQoS0, topic)
	}
}

func (c *connection) blameQoS0() {
	if !c.unconfirmedQoS0() {
		return
	}
	l, r := c.link, &c.recent
	// Whatever was sent before a suspect on trial has been tried, or never was one.
	keys := r.topics
	if r.onTrial {
		keys = slices.DeleteFunc(keys, func(key uint32) bool { return !l.suspectTopics.has(key) })
	}
	alone := len(keys) == 1 && c.pinged() && (r.onTrial || c.exchange == nil && l.session.ToBroker().Unanswered() == 0)
	switch {
	case alone && r.onTrial:
		l.out.NoteTopic(notice.HangsUpOnQoS0, r.lastTopic)
	case alone:
		l.absence.afterTopic = string(r.lastTopic)
	}
	for _, key := range keys {
		if l.suspectTopics.blame(key, alone, l.clock.Now()) {
			c.explained()
		}
	}
}
