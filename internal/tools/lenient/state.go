package lenient

import (
	"slices"
	"time"
)

// Snapshot is what a broker would save to disk. The zero value is no state.
type Snapshot struct {
	sessions []session
	retained []message
}

// Snapshot copies the lasting sessions and the retained messages.
func (b *Core) Snapshot() Snapshot {
	snapshot := Snapshot{retained: slices.Clone(b.retained)}
	for _, s := range b.sessions {
		if s.expiry > 0 {
			snapshot.sessions = append(snapshot.sessions, s.clone())
		}
	}
	return snapshot
}

func (s *session) clone() session {
	return session{
		id: s.id, expiry: s.expiry, lastID: s.lastID,
		subscriptions: slices.Clone(s.subscriptions), queue: slices.Clone(s.queue),
		inflight: slices.Clone(s.inflight), awaitingPubrel: slices.Clone(s.awaitingPubrel),
	}
}

// Restart forgets every connection, sending no wills, and goes on from a
// snapshot: a fresh one, a stale one, or none. The records stay.
func (b *Core) Restart(from Snapshot, now time.Time) {
	b.now, b.conns, b.sessions, b.lastID = now, nil, nil, 0
	b.retained = slices.Clone(from.retained)
	for i := range from.sessions {
		s := from.sessions[i].clone()
		b.detach(&s)
		b.sessions = append(b.sessions, &s)
	}
}

// Session describes what the broker holds for a client id.
type Session struct {
	Exists, Connected bool
	Filters           []string
	Queued, Inflight  int // toward the client
}

// Session looks a client id up.
func (b *Core) Session(clientID string) Session {
	s := b.session(clientID)
	if s == nil {
		return Session{}
	}
	view := Session{Exists: true, Connected: s.conn != nil, Queued: len(s.queue), Inflight: len(s.inflight)}
	for _, sub := range s.subscriptions {
		view.Filters = append(view.Filters, string(sub.Filter))
	}
	return view
}

// Holdings counts what the broker keeps.
type Holdings struct{ Connections, Sessions, Retained int }

// Holdings counts what the broker keeps now.
func (b *Core) Holdings() Holdings { return Holdings{len(b.conns), len(b.sessions), len(b.retained)} }
