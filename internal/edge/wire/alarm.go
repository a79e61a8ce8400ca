package wire

import "time"

// Instant is a point on the monotonic clock, in a third of the room of a time.Time. The zero
// Instant stands for never.
type Instant int64

var epoch = time.Now().Add(-time.Second)

// Now reads the monotonic clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// Add returns the Instant d after t.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// After reports whether t is later than other.
func (t Instant) After(other Instant) bool { return t > other }

// StallGrace is how long a peer has to be heard after a stall. What it sent to a paused machine has
// not arrived, and comes only when TCP sends it again.
const StallGrace = 5 * time.Second

// Overslept reports whether a timer for t that fires at now is so late that mqttwall was stalled.
func (t Instant) Overslept(now Instant) bool { return t != 0 && now.After(t.Add(time.Second)) }

// Time converts t to a time.Time.
func (t Instant) Time() time.Time { return epoch.Add(time.Duration(t)) }

// Alarm is a timer for a deadline that every packet pushes back, such as keep-alive. Moving the
// deadline later costs nothing: the alarm rings at the earlier time, and its owner, finding nothing
// due, sets it again. The owner's lock guards it.
type Alarm struct {
	// Ring runs on a goroutine of its own. It must call Clear before it sets the alarm again.
	Ring func()

	timer *time.Timer
	at    Instant
}

// Set makes the alarm ring at the given time or before. Zero changes nothing.
func (a *Alarm) Set(at Instant) {
	if at == 0 || a.at != 0 && a.at <= at {
		return
	}
	a.at = at
	wait := time.Duration(at - Now())
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.Ring)
	} else {
		a.timer.Reset(wait)
	}
}

// Clear turns the alarm off. A Ring that has already started still runs.
func (a *Alarm) Clear() {
	a.at = 0
	if a.timer != nil {
		a.timer.Stop()
	}
}
