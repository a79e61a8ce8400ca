package learn

import (
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Conn learns from the connection of a client that has been accepted. It is not locked.
type Conn struct {
	learner *Learner
	who     Who
	values  values
	record  *record // nil until it is needed
}

// Follow returns the Conn for a client. Connected must be called too.
func (l *Learner) Follow(c *rules.Client, o Opening) *Conn {
	return &Conn{learner: l, who: whoIs(c, o), values: valuesOf(c)}
}

// Published reports whether the topic was new, which takes more work.
func (c *Conn) Published(topic []byte) (isNew bool) { return c.use(publishing, topic, 0) }

// Received is Published for a delivery. It covers subscriptions that were made before learning began.
func (c *Conn) Received(topic []byte) (isNew bool) { return c.use(subscribing, topic, Delivered) }

// MissedFilters counts filters of which it is not known whether they were granted.
func (c *Conn) MissedFilters(count int) { c.learner.current().missedFilters.Add(uint64(count)) } //nolint:gosec // a count is not negative

// Subscribed learns the filters that a SUBACK's codes grant, and returns how many were new.
func (c *Conn) Subscribed(filters [][]byte, codes []packet.Code) (news int) {
	for i, filter := range filters {
		switch _, inner, _ := packet.SplitShared(filter); {
		case codes[i].Failed():
		case news > maxTopics:
			c.useRoughly(inner)
		case c.use(subscribing, inner, 0):
			news++
		}
	}
	return news
}

// useRoughly keeps two levels of a new filter. It is for a SUBACK with more than a record can
// hold, which would keep a socket loop busy if each of them were weighed.
func (c *Conn) useRoughly(filter []byte) {
	var room patternRoom
	pattern, marks := c.values.patternOf(&room, filter)
	if c.record.countIfKnown(subscribing, pattern, marks) {
		return
	}
	if _, second, _ := cutLevel(pattern); len(second) > 0 {
		if _, third, deeper := cutLevel(second); deeper {
			pattern, marks = append(pattern[:len(pattern)-len(third)], '#'), Squeezed
		}
	}
	c.record.use(subscribing, pattern, 1, marks)
}

func (c *Conn) use(op operation, topic []byte, how Marks) (isNew bool) {
	// A record of another pool is from before a Reset.
	if t := c.learner.current(); c.record == nil || c.record.share.pool != t.pool {
		c.record = t.recordFor(c.who)
	}
	var room patternRoom
	pattern, marks := c.values.patternOf(&room, topic)
	return c.record.use(op, pattern, 1, marks|how)
}
