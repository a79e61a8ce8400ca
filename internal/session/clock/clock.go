// Package clock is the time of a state machine, which is told the time and never reads it.
// A deadline is a time.Time, and the zero deadline never comes.
package clock

import "time"

// Clock holds the time of the event that is being handled.
type Clock struct{ now time.Time }

// Set is called as an event begins.
func (c *Clock) Set(now time.Time) { c.now = now }

// Now returns the time of the event.
func (c *Clock) Now() time.Time { return c.now }

// In returns the deadline that lies d ahead.
func (c *Clock) In(d time.Duration) time.Time { return c.now.Add(d) }

// Due reports whether a deadline has come.
func (c *Clock) Due(deadline time.Time) bool {
	return !deadline.IsZero() && !c.now.Before(deadline)
}

// Earliest returns the first of some deadlines.
func Earliest(deadlines ...time.Time) (first time.Time) {
	for _, t := range deadlines {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}

// After returns the deadline d after t, if t is set.
func After(t time.Time, d time.Duration) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(d)
}
