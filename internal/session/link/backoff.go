package link

import (
	"math/rand/v2"
	"time"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 10 * time.Second
	// A connection that lasted steadyAfter starts the back-off afresh.
	steadyAfter = 2 * time.Second
)

// backoff decides when the link is dialled next.
type backoff struct {
	jitter rand.PCG
	delay  time.Duration
	until  time.Time

	// Both count what has happened several times in a row.
	evictions, deadLetters int
	pausedUntil            time.Time
}

// lengthen follows a failure.
func (b *backoff) lengthen(now time.Time) {
	b.delay = min(max(2*b.delay, 2*minBackoff), maxBackoff)
	half := b.delay / 2
	b.until = now.Add(half + time.Duration(b.jitter.Uint64()%uint64(half)))
}

// afterLoss follows the loss of a connection.
func (b *backoff) afterLoss(now, connectedSince time.Time) {
	if now.Sub(connectedSince) >= steadyAfter {
		b.delay = 0
	}
	b.lengthen(now)
}

func (b *backoff) reset() { b.until, b.delay = time.Time{}, 0 }

// retrySoon is for a hang-up that was put down to one packet, and says nothing of the broker's health.
func (b *backoff) retrySoon(now time.Time) {
	b.reset()
	b.lengthen(now)
}

// skip ends the present wait, which was for an outage and not for an eviction.
func (b *backoff) skip() { b.until, b.evictions = time.Time{}, 0 }

func (b *backoff) paused(now time.Time) bool { return now.Before(b.pausedUntil) }

func (b *backoff) nextDial(now time.Time) time.Time {
	at := now
	for _, t := range [...]time.Time{b.until, b.pausedUntil} {
		if t.After(at) {
			at = t
		}
	}
	return at
}

// Unpause implements Link.
func (l *Own) Unpause() { l.backoff.pausedUntil = time.Time{} }

// deviceReturned lifts every pause.
func (l *Own) deviceReturned() {
	l.Unpause()
	l.backoff.evictions, l.shed = 0, false
	if l.record.Get().Evicted {
		l.record.Edit().Evicted = false
	}
}
