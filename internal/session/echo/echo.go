// Package echo recognises a link's own messages when the broker sends them back. That is how
// mqttwall supplies No Local on a broker that lacks it.
//
// Only the bytes and the QoS tell an echo from another client's message. If both come, either may be
// withheld, and the device gets the other. But a broker may drop a message silently, so an echo is awaited only for a short time.
package echo

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// Patience is for how long an echo is awaited.
	Patience = 10 * time.Second
	// MaxAwaited stops a link from publishing until an echo comes, or is patienceWhenFull old.
	MaxAwaited       = 8192
	patienceWhenFull = time.Second
)

// Digest stands for a message as a broker passes it on.
type Digest uint64

// DigestOf covers the properties that the version carries, in any order, but for those that a broker changes.
func DigestOf(p *packet.Publish, v packet.Version) Digest {
	sum := queue.Digest(p.Topic, p.Payload)
	for property := range p.Properties.All() {
		if v == packet.V5 && property.ID != packet.MessageExpiryInterval && property.ID != packet.SubscriptionIdentifier {
			sum += queue.Digest(nil, property.Raw)
		}
	}
	return Digest(sum)
}

// Awaited are the echoes that have yet to come, oldest first. The zero value has none.
type Awaited struct{ echoes []awaited }

type awaited struct {
	digest Digest
	since  int64 // Unix milliseconds
	// qos is that of the message, which its echo cannot exceed.
	qos packet.QoS
	// queued says that a broker which keeps the session keeps this echo too.
	queued bool
}

// Add awaits the echo of a message that is being sent at qos, for filters that were granted up to granted.
func (a *Awaited) Add(digest Digest, qos, granted packet.QoS, now time.Time) {
	a.echoes = append(a.echoes, awaited{digest: digest, since: now.UnixMilli(), qos: qos, queued: min(qos, granted) > 0})
}

func (a *Awaited) index(digest Digest, qos packet.QoS) int {
	return slices.IndexFunc(a.echoes, func(e awaited) bool { return e.digest == digest && e.qos >= qos })
}

// Has reports whether such an echo is awaited.
func (a *Awaited) Has(digest Digest) bool { return a.index(digest, 0) >= 0 }

// Take reports whether a message that comes at qos may be an awaited echo, and no longer awaits the oldest.
func (a *Awaited) Take(digest Digest, qos packet.QoS) bool {
	i := a.index(digest, qos)
	if i >= 0 {
		copy(a.echoes[1:i+1], a.echoes[:i]) // few stand in front, as echoes come in order
		a.dropOldest(1)
	}
	return i >= 0
}

func (a *Awaited) dropOldest(n int) {
	if a.echoes = a.echoes[n:]; len(a.echoes) == 0 {
		a.echoes = nil
	}
}

// Len counts the echoes.
func (a *Awaited) Len() int { return len(a.echoes) }

// Full reports whether no more may be added.
func (a *Awaited) Full() bool { return len(a.echoes) >= MaxAwaited }

// Memory returns about how many bytes they take.
func (a *Awaited) Memory() int {
	const each = 24
	return each * cap(a.echoes)
}

func (a *Awaited) patience() time.Duration {
	if a.Full() {
		return patienceWhenFull
	}
	return Patience
}

// Deadline returns when Expire has to be called next, or zero.
func (a *Awaited) Deadline() time.Time {
	if len(a.echoes) == 0 {
		return time.Time{}
	}
	return time.UnixMilli(a.echoes[0].since).Add(a.patience())
}

// Expire gives up those that have been awaited for too long.
func (a *Awaited) Expire(now time.Time) {
	overdue, limit := 0, now.Add(-a.patience()).UnixMilli()
	for overdue < len(a.echoes) && a.echoes[overdue].since <= limit {
		overdue++
	}
	a.dropOldest(overdue)
}

// Reconnected awaits afresh those that the broker may have queued meanwhile, and gives up the rest.
func (a *Awaited) Reconnected(sessionPresent bool, now time.Time) {
	earlier := a.echoes
	a.echoes = nil
	for _, e := range earlier {
		if sessionPresent && e.queued {
			e.since = now.UnixMilli()
			a.echoes = append(a.echoes, e)
		}
	}
}
