package sharedlink

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/queue"
)

// In a cluster, each node's link gets every message. A node keeps the recent ones, so that a session
// which comes from another node can be given what came behind the last that it got there.

const (
	maxRecentBytes = 64 << 20
	// positionLength is how many messages in a row must be the same on two links.
	positionLength = 16
	// margin allows for one link's lag behind another, and for the nodes' clocks.
	margin = 2 * time.Second
)

// Position is a place in the broker's stream of messages at QoS 1 and 2. Its JSON keys are part of the stored format.
type Position struct {
	// Last are the digests of the messages that lead up to it, and At is when the last of them came.
	Last []uint64  `json:"last,omitempty"`
	At   time.Time `json:"at,omitzero"`
	// Alive is until when no further one is known to have come.
	Alive time.Time `json:"alive,omitzero"`
}

func (p *Position) sameAs(other *Position) bool {
	return p.At.Equal(other.At) && slices.Equal(p.Last, other.Last) && p.Alive.Sub(other.Alive).Abs() < margin
}

// shortened returns it with at most n digests.
func (p *Position) shortened(n int) *Position {
	return &Position{Last: p.Last[max(0, len(p.Last)-n):], At: p.At, Alive: p.Alive}
}

type recent struct {
	hub *Hub
	// entries are oldest first. The first forgotten of them have only their digests left.
	entries   []entry
	forgotten int
	bytes     int
	// completeSince is from when no message is missing, and at is the link's own position as it was last stored.
	completeSince time.Time
	at            Position
	// moved says that the position has yet to be stored.
	moved bool
}

type entry struct {
	digest  uint64
	at      time.Time
	message *queue.Message
}

// resume takes where the link's last run has ended.
func (r *recent) resume(p Position) {
	r.at, r.completeSince = p, cmp.Or(p.Alive, r.hub.clock.Now())
	for _, digest := range p.Last {
		r.entries = append(r.entries, entry{digest: digest, at: p.At})
	}
	r.forgotten = len(r.entries)
}

func (r *recent) reconnected(sessionPresent bool) {
	if !sessionPresent {
		r.completeSince = r.hub.clock.Now()
	}
}

func (r *recent) add(m *queue.Message) {
	if r.hub.settings.Recent == 0 || m.QoS == 0 {
		return
	}
	r.entries = append(r.entries, entry{digest: queue.Digest(m.Topic, m.Payload), at: r.hub.clock.Now(), message: m})
	r.bytes += mailWeight + len(m.Row())
	r.moved = true
	r.hub.backlog.add(m)
}

func (r *recent) position() Position {
	p := Position{Alive: r.at.Alive}
	for _, e := range r.entries[max(0, len(r.entries)-positionLength):] {
		p.Last, p.At = append(p.Last, e.digest), e.at
	}
	if r.hub.receiver.up {
		p.Alive = r.hub.clock.Now()
	}
	return p
}

// stop notes that the link has had all messages until now.
func (r *recent) stop() {
	r.moved = r.hub.settings.Recent > 0
	r.save()
}

// save has the position stored with the messages that lead up to it.
func (r *recent) save() {
	if r.moved {
		r.at, r.moved = r.position(), false
		r.hub.progress.Edit().Position = r.at
		r.hub.backlog.markEnd()
	}
}

func (r *recent) advance() {
	h := r.hub
	if h.settings.Recent == 0 {
		return
	}
	r.forgetOld()
	r.moved = r.moved || h.clock.Due(r.heartbeat())
}

// heartbeat returns when to store that the link is still there.
func (r *recent) heartbeat() time.Time {
	h := r.hub
	if !h.receiver.up || r.moved {
		return time.Time{}
	}
	return cmp.Or(clock.After(r.at.Alive, h.settings.Recent/8), h.clock.Now())
}

func (r *recent) forgetOld() {
	h := r.hub
	for ; r.forgotten < len(r.entries); r.forgotten++ {
		e := &r.entries[r.forgotten]
		if r.bytes <= maxRecentBytes && !h.clock.Due(e.at.Add(h.settings.Recent)) {
			break
		}
		if r.bytes, e.message = r.bytes-mailWeight-len(e.message.Row()), nil; e.at.After(r.completeSince) {
			r.completeSince = e.at
		}
	}
	if spare := r.forgotten - positionLength; spare > 0 {
		r.entries, r.forgotten = r.entries[spare:], positionLength
	}
}

// find returns the first entry behind a position. Where the same messages recur, or the position is
// not among the entries, it errs toward repeats.
func (r *recent) find(p *Position) (next int, found bool) {
	surelyBefore := cmp.Or(p.At, p.Alive).Add(-margin)
	for end := 1; end <= len(r.entries) && len(p.Last) > 0; end++ {
		n := min(end, len(p.Last))
		if found && r.entries[end-1].at.After(surelyBefore) {
			break
		}
		if slices.EqualFunc(r.entries[end-n:end], p.Last[len(p.Last)-n:], func(e entry, digest uint64) bool { return e.digest == digest }) {
			next, found = end, true
		}
	}
	if !found {
		next, _ = slices.BinarySearchFunc(r.entries, surelyBefore, func(e entry, t time.Time) int { return e.at.Compare(t) })
	}
	return next, found
}

func (r *recent) deadline() (next time.Time) {
	h := r.hub
	if h.settings.Recent == 0 {
		return next
	}
	if r.forgotten < len(r.entries) {
		next = r.entries[r.forgotten].at.Add(h.settings.Recent + time.Second)
	}
	return clock.Earliest(next, r.heartbeat())
}
