package hold

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
)

// LinkStatus is the state of a link as an operator sees it.
type LinkStatus uint8

// The states. Their names are labels of a metric.
const (
	LinkUp LinkStatus = iota
	LinkRestoring
	LinkDown
	LinkPaused
)

func (s LinkStatus) String() string { return [...]string{"up", "restoring", "down", "paused"}[s] }

// LinkStatus is known for local sessions only.
func (v *View) LinkStatus() LinkStatus {
	switch {
	case v.Link == session.LinkUp:
		return LinkUp
	case v.Link == session.LinkRestoring, v.Link == session.LinkWaiting:
		return LinkRestoring
	case v.Link == session.LinkOff, v.Paused != "":
		return LinkPaused
	}
	return LinkDown
}

// Totals sums local sessions up.
type Totals struct {
	Sessions, Away, Releasing int
	// Links is indexed by LinkStatus.
	Links              [LinkPaused + 1]int
	ToDevice, ToBroker QueueTotals
}

// QueueTotals sums up the queues of one direction.
type QueueTotals struct {
	session.Backlog
	// Deepest is the number of messages in the longest.
	Deepest int
}

// Add counts a session.
func (t *Totals) Add(v *View) {
	t.Sessions++
	if !v.Away.IsZero() {
		t.Away++
	}
	if v.Releasing {
		t.Releasing++
	}
	t.Links[v.LinkStatus()]++
	t.ToDevice.add(v.ToDevice)
	t.ToBroker.add(v.ToBroker)
}

func (q *QueueTotals) add(b session.Backlog) {
	q.Messages += b.Messages
	q.InFlight += b.InFlight
	q.Bytes += b.Bytes
	q.Deepest = max(q.Deepest, b.Messages)
	q.Oldest = earlier(q.Oldest, b.Oldest)
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
