package hold

import (
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/queue"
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
	case v.Link == link.Up:
		return LinkUp
	case v.Link == link.Restoring, v.Link == link.Waiting:
		return LinkRestoring
	case v.Link == link.Off, v.Paused != "":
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
	queue.Backlog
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

func (q *QueueTotals) add(b queue.Backlog) {
	q.Messages += b.Messages
	q.InFlight += b.InFlight
	q.Bytes += b.Bytes
	q.Deepest = max(q.Deepest, b.Messages)
	q.Oldest = clock.Earliest(q.Oldest, b.Oldest)
}
