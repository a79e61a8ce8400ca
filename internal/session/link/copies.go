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

func (c *connection) placeAmongCopies(p *packet.Publish, ms matches) copyKind {
	l, run := c.link, &c.copies
	if p.Dup || run.disproved || !l.settings.Broker.CopyPerSubscription.Has(upstream.VersionOf(c.Version)) {
		return single
	}
	counted := c.copiesAreCertain(p.Topic, ms)
	if run.due == 0 && counted && len(ms) < 2 {
		run.uncounted = false
		return single
	}
	switch digest, qos := echo.DigestOf(p, c.Version), min(p.QoS, ms.highestQoS()); {
	case run.due > 0 && digest != run.digest:
		*run = copies{disproved: true}
		l.out.Note(notice.FewerCopies)
	case run.due > 0:
		if run.due--; qos <= run.qos && !l.clock.Due(run.until) {
			return furtherCopy
		}
		run.qos = max(run.qos, qos)
	case !counted || run.uncounted && digest == run.digest && !l.clock.Due(run.until):
		*run = copies{digest: digest, uncounted: true, until: l.clock.In(copySpan)}
	default:
		*run = copies{digest: digest, due: len(ms) - 1, qos: qos, until: l.clock.In(copySpan)}
		return firstCopy
	}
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
