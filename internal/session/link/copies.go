package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/echo"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// copySpan is how long after the first copy of a message the others come at the latest.
	copySpan = 2 * time.Second
	// backlogSpan is how long a busy broker may go on sending what it had queued before a SUBSCRIBE.
	backlogSpan = 5 * time.Second
)

// copies follows the run of equal messages that a broker sends for one that matches several filters.
// Only their number tells them from a true repeat, so in doubt all are delivered.
type copies struct {
	digest echo.Digest
	due    int
	qos    packet.QoS // the highest that the device has got the message at
	until  time.Time
	// uncounted says that it is not known how many copies the last message has.
	uncounted bool
	// disproved says that the broker has sent fewer than it should, so that it is no longer trusted to.
	disproved bool
}

// qos0Copies follows the copies at QoS 0 of a message that matches filters at QoS 0 and above. They
// are counted apart, as a broker may send them ahead of the others.
type qos0Copies struct {
	digest echo.Digest
	seen   int
	// covered says that the device has got the message through some copy.
	covered bool
}

// copyKind is where a live message stands in its run.
type copyKind uint8

const (
	// single stands for itself.
	single copyKind = iota
	// firstCopy stands for those that follow.
	firstCopy
	// furtherCopy adds nothing to what the device has.
	furtherCopy
)

func (c *connection) getsCopies() bool {
	return c.link.settings.Broker.CopyPerSubscription.Has(upstream.VersionOf(c.Version))
}

func (c *connection) placeAmongCopies(p *packet.Publish, ms matches) copyKind {
	if p.Dup || c.copies.disproved || !c.getsCopies() {
		return single
	}
	counted := c.copiesAreCertain(p.Topic, ms)
	if c.copies.due == 0 && counted && len(ms) < 2 {
		c.copies.uncounted = false
		return single
	}
	digest, atQoS0 := echo.DigestOf(p, c.Version), ms.count(func(m match) bool { return m.QoS == 0 && !isRaised(m) })
	if !counted || atQoS0 == 0 || atQoS0 == len(ms) {
		return c.placeInRun(digest, min(p.QoS, ms.highestQoS()), len(ms), counted)
	}
	low := &c.qos0Copies
	if low.digest != digest && low.seen > 0 && !low.covered {
		return c.distrustCopies()
	} else if low.digest != digest {
		*low = qos0Copies{digest: digest}
	}
	if p.QoS == 0 {
		return low.place(atQoS0, len(ms))
	}
	place := c.placeInRun(digest, min(p.QoS, ms.highestQoS()), len(ms)-atQoS0, counted)
	if place != furtherCopy {
		low.seen, low.covered = 0, true
	}
	return place
}

// place passes a copy on once there are more than the filters at QoS 0 account for. Only then was
// the message published at QoS 0, so that no better copy comes.
func (low *qos0Copies) place(atQoS0, filters int) copyKind {
	place := furtherCopy
	if low.seen%filters == atQoS0 {
		place, low.covered = firstCopy, true
	}
	low.seen = (low.seen + 1) % filters
	return place
}

// placeInRun is for a message of which so many copies come in a row, if counted.
func (c *connection) placeInRun(digest echo.Digest, qos packet.QoS, count int, counted bool) copyKind {
	switch l, run := c.link, &c.copies; {
	case run.due > 0 && digest != run.digest:
		return c.distrustCopies()
	case run.due > 0:
		if run.due--; qos <= run.qos && !l.clock.Due(run.until) {
			return furtherCopy
		}
		run.qos = max(run.qos, qos)
	case !counted || run.uncounted && digest == run.digest && !l.clock.Due(run.until):
		*run = copies{digest: digest, uncounted: true, until: l.clock.In(copySpan)}
	default:
		*run = copies{digest: digest, due: count - 1, qos: qos, until: l.clock.In(copySpan)}
		return firstCopy
	}
	return single
}

func (c *connection) distrustCopies() copyKind {
	c.copies = copies{disproved: true}
	c.link.out.Note(notice.FewerCopies)
	return single
}

// copiesAreCertain reports whether the broker has routed a message by these filters, and by no others.
func (c *connection) copiesAreCertain(topic []byte, ms matches) bool {
	if subs := c.link.session.Subscriptions(); subs.AnyLeaving() {
		for sub := range subs.Matching(topic) {
			if sub.Leaving {
				return false
			}
		}
	}
	return !ms.some(func(m match) bool {
		return !c.dialect.plain(m.Subscription) || !c.link.clock.Due(m.atBroker.EffectiveFrom)
	})
}

// effectiveFrom returns from when every message that matches the filters of x has been routed by them.
func (c *connection) effectiveFrom(x *exchange) time.Time {
	if x.busy {
		return c.link.clock.In(backlogSpan)
	}
	return c.link.clock.Now()
}
