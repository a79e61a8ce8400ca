package queue

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
)

// Limits bound a queue.
type Limits struct {
	MaxMessages int
	MaxBytes    int64
	// MaxAge limits how long a message waits; 0 means for ever.
	MaxAge time.Duration
	// DropOldest has Trim make room in a queue that is over its limits.
	DropOldest bool
}

// SetLimits replaces the limits.
func (q *Queue) SetLimits(limits Limits) { q.limits = limits }

// Full reports whether the queue has reached a limit. An empty one takes any message.
func (q *Queue) Full() bool {
	return q.Len() >= q.limits.MaxMessages || q.bytes >= q.limits.MaxBytes
}

// HalfFull is where QoS 0 stops being queued, so that it never pushes out more.
func (q *Queue) HalfFull() bool {
	return 2*q.Len() >= q.limits.MaxMessages || 2*q.bytes >= q.limits.MaxBytes
}

// overfull reports whether the queue has to lose its oldest waiting message.
func (q *Queue) overfull() bool {
	return q.limits.DropOldest && q.Waiting() > 0 &&
		(q.Len() > q.limits.MaxMessages || q.bytes > q.limits.MaxBytes && q.Waiting() > 1)
}

// Flooded reports whether Trim is a whole window behind, so that no more may be pushed for now.
func (q *Queue) Flooded(window int) bool {
	return q.overfull() && (q.Len() >= q.limits.MaxMessages+window || q.bytes >= q.limits.MaxBytes+maxWindowBytes)
}

// Trim holds the queue to its limits. A message in flight is never dropped.
func (q *Queue) Trim() {
	for q.overfull() || q.clock.Due(q.headExpiry()) {
		switch {
		case q.ahead.first() == nil:
			q.fetchToTrim()
			return
		case q.dropExpired():
		case q.overfull():
			q.dropFirst(notice.Overflow)
		default:
			q.headStored = q.ahead.first().stored
		}
	}
}

// fetchToTrim reads more each time for as long as several messages at once are to be dropped.
func (q *Queue) fetchToTrim() {
	a := &q.ahead
	if a.load != nil {
		return
	}
	if a.toTrim = min(2*a.toTrim, readAheadMessages); a.toTrim == 0 || q.Len() == q.limits.MaxMessages+1 {
		a.toTrim = trimAheadMessages
	}
	q.fetch(false, a.toTrim)
}

// TrimDeadline returns when Trim has to be called next.
func (q *Queue) TrimDeadline() time.Time {
	if q.ahead.load != nil {
		return time.Time{}
	}
	return q.headExpiry()
}

// headExpiry returns when the first waiting message may be too old.
func (q *Queue) headExpiry() time.Time {
	if q.limits.MaxAge == 0 || q.Waiting() == 0 {
		return time.Time{}
	}
	return time.UnixMilli(q.headStored).Add(q.limits.MaxAge)
}

// dropExpired drops the first waiting message if it is too old, and reports whether it did.
func (q *Queue) dropExpired() bool {
	switch m := q.ahead.first(); {
	case m == unreadable:
		q.dropFirst(notice.Unreadable)
	case m.expired(q.clock.Now()):
		q.dropFirst(notice.MessageExpiry)
	case q.limits.MaxAge > 0 && q.clock.Due(m.Stored().Add(q.limits.MaxAge)):
		q.dropFirst(notice.MaxAge)
	default:
		return false
	}
	return true
}

// TakeDropped reports whether a message has been dropped for a limit or its age since the last call.
func (q *Queue) TakeDropped() (dropped bool) {
	dropped, q.dropped = q.dropped, false
	return dropped
}

func (q *Queue) dropFirst(cause *notice.Cause) {
	q.dropped = true
	q.out.NoteTopic(cause, q.ahead.first().Topic)
	q.Finish(q.startFirst())
}
