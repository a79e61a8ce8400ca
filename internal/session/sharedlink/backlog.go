package sharedlink

import (
	"maps"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
)

// In a cluster, a link and its sessions may be claimed by different nodes, and a node whose own link is
// young does not have what those sessions have missed. The broker has queued that for their old link. So
// whoever resumes a link stores what it brings at first, for any node to read.

const (
	// The backlog's rows stand behind the bodies.
	firstBacklogKey = 1 << 62
	maxBacklogBytes = maxRecentBytes
	// It is open for Settings.Recent after the receiver has caught up, and then kept for keptRecents times that.
	keptRecents = 4
)

// backlogRecord describes the rows. Its JSON keys are part of the stored format.
type backlogRecord struct {
	// Behind has the first row behind the end of each run that it covers.
	Behind map[uint64]uint64 `json:"behind,omitempty"`
	Rows   uint64            `json:"rows,omitempty"`
	Bytes  int               `json:"bytes,omitempty"`
	// End is the position of the last row. Its Alive is zero until the broker's queue is empty.
	End    Position  `json:"end,omitzero"`
	Closed time.Time `json:"closed,omitzero"`
}

func (b backlogRecord) isOpen() bool { return len(b.Behind) > 0 && b.Closed.IsZero() }

// backlog writes the rows.
type backlog struct {
	hub     *Hub
	catchUp link.CatchUp
	// closeAt is zero until the receiver has caught up on its present connection.
	closeAt time.Time
	openFor time.Duration
}

func (b *backlog) isOpen() bool { return b.hub.progress.Get().Backlog.isOpen() }

// open follows the end of a run. One that was cut short is continued.
func (b *backlog) open(run uint64) {
	if !b.isOpen() {
		b.remove()
	}
	r := &b.hub.progress.Edit().Backlog
	behind := map[uint64]uint64{run: r.Rows}
	maps.Copy(behind, r.Behind)
	delete(behind, run-maxEarlierRuns)
	r.Behind, r.End.Alive = behind, time.Time{}
}

func (b *backlog) reconnected(sessionPresent bool) {
	b.catchUp, b.closeAt, b.openFor = link.CatchUp{}, time.Time{}, b.hub.settings.Recent
	// Some brokers have a queue, and deny it.
	if !sessionPresent {
		b.openFor = min(b.openFor, margin)
	}
}

func (b *backlog) add(m *queue.Message) {
	if !b.isOpen() {
		return
	}
	r := &b.hub.progress.Edit().Backlog
	b.hub.durable.Put(bodiesTable, firstBacklogKey+r.Rows, m.Row())
	if r.Rows, r.Bytes = r.Rows+1, r.Bytes+mailWeight+len(m.Row()); r.Bytes >= maxBacklogBytes {
		b.close()
	}
}

// markEnd is called whenever rows go to the store.
func (b *backlog) markEnd() {
	if !b.isOpen() {
		return
	}
	r, end := &b.hub.progress.Edit().Backlog, b.hub.recent.position()
	if b.closeAt.IsZero() {
		end.Alive = r.End.Alive
	}
	r.End = end
}

func (b *backlog) close() {
	if b.markEnd(); b.isOpen() {
		b.hub.progress.Edit().Backlog.Closed = b.hub.clock.Now()
	}
}

func (b *backlog) remove() {
	r := &b.hub.progress.Edit().Backlog
	for i := range r.Rows {
		b.hub.durable.Put(bodiesTable, firstBacklogKey+i, nil)
	}
	*r = backlogRecord{}
}

func (b *backlog) advance() {
	switch h := b.hub; {
	case h.phase != serving:
	case !b.isOpen():
		if h.clock.Due(b.deadline()) {
			b.remove()
		}
	case h.settings.NoUpstream || h.receiver.refused || len(h.topics()) == 0 || h.clock.Due(b.closeAt):
		b.close()
	case b.closeAt.IsZero() && h.receiver.up && h.receiver.caughtUp(&b.catchUp):
		b.closeAt = h.clock.In(b.openFor)
		b.markEnd()
	}
}

func (b *backlog) deadline() time.Time {
	switch h := b.hub; {
	case h.phase != serving:
		return time.Time{}
	case b.isOpen():
		return b.closeAt
	default:
		return clock.After(h.progress.Get().Backlog.Closed, keptRecents*h.settings.Recent)
	}
}

// rowsBehind selects all that came after a run.
func (b backlogRecord) rowsBehind(run uint64) store.Range {
	first := b.Behind[run]
	return store.Range{Table: bodiesTable, From: firstBacklogKey + first, MaxEntries: int(b.Rows - first), MaxBytes: b.Bytes}
}
