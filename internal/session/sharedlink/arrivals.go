package sharedlink

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	// findWait is how long a position is looked for, as this link may be the one that is behind.
	findWait = time.Second
	// Another link is read every rereadAfter until its backlog is ready, for at most backlogRecents times Settings.Recent.
	rereadAfter    = 250 * time.Millisecond
	backlogRecents = 2
)

// ReadLink asks for rows of another shared link. The driver answers with LinkRead, and tries until it can.
type ReadLink struct {
	outbox.OtherAction

	Link   store.SessionID
	Rows   store.Range
	waiter *arrival
}

// arrivals gives the sessions that come from other nodes what they have missed.
type arrivals struct {
	hub     *Hub
	waiting []*arrival
	// nextLook paces the searches, each of which reads all recent messages.
	nextLook time.Time
}

// arrival is the members that have come from one position, and have yet to catch up.
type arrival struct {
	run     Run
	index   filterIndex
	members []*Member
	// position is nil if it is not known. left says that the sessions have parted in good order, and brought it along.
	position *Position
	left     bool
	reading  bool
	// link is the other one as it was at readAt. missed has the rows of its backlog, once backlogRead is set.
	link        *Stored
	readAt      time.Time
	missed      []*queue.Message
	backlogRead bool
	// These end the waits for the backlog and for the position.
	backlogBy, findBy time.Time
}

// await returns the index in which a member waits until it has caught up.
func (as *arrivals) await(m *Member, from *Record) *filterIndex {
	i := slices.IndexFunc(as.waiting, func(a *arrival) bool {
		return a.run == from.Run && a.left == (from.Left != nil) && (!a.left || a.position.sameAs(from.Left))
	})
	if i < 0 {
		a := &arrival{run: from.Run, position: from.Left, left: from.Left != nil, link: new(Stored)}
		if !a.left {
			as.readState(a)
		}
		i, as.waiting = len(as.waiting), append(as.waiting, a)
	}
	a := as.waiting[i]
	a.members = append(a.members, m)
	return &a.index
}

func (as *arrivals) readState(a *arrival) {
	// The record and the progress are its first rows.
	as.read(a, store.Range{Table: store.State, MaxEntries: 2, MaxBytes: 1 << 20})
}

func (as *arrivals) read(a *arrival, rows store.Range) {
	a.reading = true
	as.hub.prompt.Do(ReadLink{Link: a.run.Link, Rows: rows, waiter: a})
}

// LinkRead answers a ReadLink.
func (h *Hub) LinkRead(now time.Time, read ReadLink, rows []store.Entry) {
	a := read.waiter
	if a.reading, a.readAt = false, now; read.Rows.Table != store.State {
		for _, entry := range rows {
			if m, err := queue.DecodeMessage(entry.Value); err == nil {
				a.missed = append(a.missed, m)
			}
		}
		a.backlogRead = true
	} else if stored, err := Decode(rows); err == nil {
		if a.link = stored; !a.left {
			a.position = stored.PositionOf(a.run.Number)
		}
	}
}

func (as *arrivals) advance() {
	h := as.hub
	if len(as.waiting) > 0 && !as.nextLook.After(h.clock.Now()) {
		as.waiting = slices.DeleteFunc(as.waiting, as.catchUp)
		as.nextLook = h.clock.In(5*time.Millisecond + time.Duration(len(h.recent.entries))*time.Microsecond)
	}
}

func (as *arrivals) deadline() time.Time {
	if len(as.waiting) == 0 {
		return time.Time{}
	}
	return as.nextLook
}

// catchUp gives an arrival what it has missed, and reports whether the time for that has come.
func (as *arrivals) catchUp(a *arrival) bool {
	h, recent := as.hub, &as.hub.recent
	if a.reading || !h.receiver.up && h.receiver.wanted() && h.record.Get().OutageSince.IsZero() {
		return false
	}
	p := cmp.Or(a.position, new(Position))
	next, found := recent.find(p)
	gap := recent.completeSince.After(p.Alive) || found && next < recent.forgotten
	// The other link may have lagged behind the broker when it was last heard of.
	mayHaveLagged := recent.completeSince.Add(margin).After(p.Alive) || len(p.Last) > 0 && p.At.Add(margin).After(recent.completeSince)
	if (gap || !found && mayHaveLagged) && as.awaitsBacklog(a) {
		return false
	}
	behind := next
	if a.backlogRead {
		p = a.link.progress.Backlog.End.shortened(len(a.missed))
		behind, found = recent.find(p)
	}
	if !found && len(p.Last) > 0 && p.At.Add(margin).After(recent.completeSince) {
		if a.findBy = cmp.Or(a.findBy, h.clock.In(findWait)); !h.clock.Due(a.findBy) {
			return false
		}
	}
	next = max(next, recent.forgotten)
	as.replay(a, recent.entries[next:max(next, behind)], recent.entries[max(next, behind):])
	for _, m := range a.members {
		if m.index != &a.index {
			continue
		}
		if gap && len(m.seats) > 0 {
			h.router.post(m, Mail{kind: noted, cause: notice.Gap})
		}
		m.moveTo(&h.router.index)
		h.router.post(m, Mail{kind: joined})
	}
	h.router.atomic, recent.moved = true, true
	return true
}

// awaitsBacklog reads the other link until its backlog reaches into this one's recent messages, and then the backlog.
func (as *arrivals) awaitsBacklog(a *arrival) bool {
	h, backlog := as.hub, &a.link.progress.Backlog
	if a.readAt.IsZero() {
		as.readState(a)
		return true
	}
	first, covers := backlog.Behind[a.run.Number]
	livesOn := a.left && a.link.Alive().After(a.position.Alive.Add(margin))
	unclaimed := a.link.Usable() && a.link.record.Run == a.run.Number && !livesOn
	if a.backlogRead || !covers && !unclaimed || a.run.Link == h.run.Link && !covers {
		return false
	}
	// While the broker is away, no node can get at its queue.
	if !h.receiver.up && h.receiver.wanted() && !h.receiver.refused {
		a.backlogBy = time.Time{}
		return true
	}
	a.backlogBy = cmp.Or(a.backlogBy, h.clock.In(backlogRecents*h.settings.Recent))
	ready := covers && (!backlog.isOpen() || backlog.End.Alive.After(h.recent.completeSince))
	switch {
	case !ready && !h.clock.Due(a.backlogBy):
		if h.clock.Due(a.readAt.Add(rereadAfter)) {
			as.readState(a)
		}
	case covers && backlog.Rows > first:
		as.read(a, backlog.rowsBehind(a.run.Number))
	default:
		return false
	}
	return true
}

// replay joins the backlog to the recent messages. Of those that overlap it, the backlog lacks only
// the oldest, and only on a broker that has no queue. If that broker resends a message in flight, the
// backlog may have a hole instead. Its end is then not found, and the messages of the hole come late.
func (as *arrivals) replay(a *arrival, overlap, later []entry) {
	send := func(m *queue.Message) { as.hub.router.fanOut(&a.index, Mail{kind: liveMessage}, m, nil) }
	inBacklog := map[uint64]int{}
	for _, m := range a.missed {
		inBacklog[queue.Digest(m.Topic, m.Payload)]++
	}
	for _, e := range overlap {
		if inBacklog[e.digest]--; inBacklog[e.digest] < 0 {
			send(e.message)
		}
	}
	for _, m := range a.missed {
		send(m)
	}
	for _, e := range later {
		send(e.message)
	}
}
