// Package backoff spaces a link's attempts to connect.
package backoff

import (
	"math/rand/v2"
	"time"
)

const (
	shortest = 100 * time.Millisecond
	longest  = 10 * time.Second
	// A connection that lasted steadyAfter starts the back-off afresh.
	steadyAfter = 2 * time.Second
)

// Backoff grows with each failure. The zero value has had none.
type Backoff struct {
	jitter rand.PCG
	delay  time.Duration
	until  time.Time
}

// Seed varies the waits.
func (b *Backoff) Seed(seed uint64) { b.jitter.Seed(seed, seed) }

// Lengthen follows a failure.
func (b *Backoff) Lengthen(now time.Time) {
	b.delay = min(max(2*b.delay, 2*shortest), longest)
	half := b.delay / 2
	b.until = now.Add(half + time.Duration(b.jitter.Uint64()%uint64(half)))
}

// AfterLoss follows the loss of a connection.
func (b *Backoff) AfterLoss(now, connectedSince time.Time) {
	if now.Sub(connectedSince) >= steadyAfter {
		b.delay = 0
	}
	b.Lengthen(now)
}

// Reset forgets all failures.
func (b *Backoff) Reset() { b.until, b.delay = time.Time{}, 0 }

// RetrySoon is for a hang-up that was put down to one packet, and says nothing of the broker's health.
func (b *Backoff) RetrySoon(now time.Time) {
	b.Reset()
	b.Lengthen(now)
}

// Skip ends the present wait.
func (b *Backoff) Skip() { b.until = time.Time{} }

// Failing reports whether there has been a failure since Reset.
func (b *Backoff) Failing() bool { return b.delay > 0 }

// Next returns when to dial, which is no sooner than earliest.
func (b *Backoff) Next(earliest time.Time) time.Time {
	if b.until.After(earliest) {
		return b.until
	}
	return earliest
}
