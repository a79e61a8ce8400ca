package embedded

import (
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"

	"github.com/mqttwall/mqttwall/internal/store"
)

// update is one atomic write. A batch without an index never refuses a key, so
// its errors are not checked.
type update struct {
	batch *pebble.Batch
	// added and deleted count rows outside State.
	added, deleted int64
	removed        map[store.SessionID]bool
	// letters has the new size of each dead letter that is put or deleted.
	letters map[store.DeadLetterID]int
}

// reserve makes room in an empty batch for a large commit, for which Pebble would double its
// buffer again and again, and then keep up to twice what it needs until the next flush.
func (u *update) reserve(writes []store.Write) {
	const perChange, perCommit = rowKeySize + 8, 4 << 10
	size := perCommit
	for _, w := range writes {
		for _, c := range w.Changes {
			size += perChange + len(c.Value)
		}
	}
	if size > 1<<20 {
		_ = u.batch.SetRepr(make([]byte, batchrepr.HeaderLen, size))
	}
}

func (u *update) set(key, value []byte) { _ = u.batch.Set(key, value, nil) }

func (u *update) delete(key []byte) { _ = u.batch.Delete(key, nil) }

func (u *update) change(session store.SessionID, c store.Change) {
	key := rowKey(c.Table, session, c.Key)
	count := &u.added
	if c.Value == nil {
		u.delete(key)
		count = &u.deleted
	} else {
		u.set(key, c.Value)
	}
	if c.Table != store.State {
		*count++
	}
	if c.Table == store.DeadLetters {
		if u.letters == nil {
			u.letters = map[store.DeadLetterID]int{}
		}
		u.letters[store.DeadLetterID{Session: session, Key: c.Key}] = len(c.Value)
	}
}

// grows is false for what a full disk must still allow: a drain, with the
// changes of state and the dead letters that go with it.
func (u *update) grows() bool { return u.added > u.deleted }

// write lets fill build an update, and makes it durable with one sync.
func (s *Store) write(ctx context.Context, fill func(*update) error) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	u := &update{batch: s.db.NewBatch()}
	err := fill(u)
	if err == nil && !u.batch.Empty() {
		err = s.disk.admit(int64(u.batch.Len()), u.grows())
	}
	if err != nil || u.batch.Empty() {
		_ = u.batch.Close()
		s.endTurn()
		return err
	}
	// A disk that hangs, or that another program has just filled, blocks Pebble but not the caller.
	done := make(chan error, 1)
	go func() {
		defer s.endTurn()
		done <- s.apply(u)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) apply(u *update) error {
	_ = u.batch.SingleDelete(commitKey(s.commits), nil)
	u.set(commitKey(s.commits+1), nil)
	letterGrowth := s.letterGrowth(u)
	if err := u.batch.Commit(pebble.Sync); err != nil {
		return err
	}
	s.commits++
	s.letters.bytes.Add(letterGrowth)
	if err := s.witness.record(s.commits); err != nil {
		s.log.seldom("the store cannot update its count of commits", err)
	}
	s.deletions.Add(u.deleted)
	for id := range u.removed {
		s.dropClaim(id)
	}
	return u.batch.Close()
}

// Commit implements store.Store. It returns store.ErrFull for writes that add
// more messages than they delete well before it does for others.
func (s *Store) Commit(ctx context.Context, writes []store.Write) ([]store.SessionID, error) {
	var fenced []store.SessionID
	err := s.write(ctx, func(u *update) error {
		u.reserve(writes)
		for _, w := range writes {
			if w.Remove && s.holds(w.Claim) {
				if err := s.removeSession(u, w.Session); err != nil {
					return err
				}
			}
		}
		for _, w := range writes {
			if !s.holds(w.Claim) {
				fenced = append(fenced, w.Session)
				continue
			}
			removed := u.removed[w.Session]
			for _, change := range w.Changes {
				if !removed || change.Table == store.DeadLetters {
					u.change(w.Session, change)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return fenced, nil
}

func (s *Store) removeSession(u *update, id store.SessionID) error {
	clientID, closer, err := s.db.Get(sessionKey(id))
	if err != nil {
		return fmt.Errorf("cannot read the store: %w", err)
	}
	defer closer.Close()
	if u.removed == nil {
		u.removed = map[store.SessionID]bool{}
	}
	u.removed[id] = true
	u.delete(sessionKey(id))
	u.delete(namedKey(clientPrefix, string(clientID)))
	u.deleted++
	for _, table := range []store.Table{store.State, store.ToDevice, store.ToBroker} {
		if err := s.removeRows(u, tableSpan(table, id, 0)); err != nil {
			return err
		}
	}
	return nil
}

// removeRows spends a range deletion only on a long table: each one slows
// every read until the next flush.
func (s *Store) removeRows(u *update, rows span) error {
	const singly = 64
	seen := 0
	return scan(s.db, rows, func(key, _ []byte) error {
		u.deleted++
		if seen++; seen > singly {
			_ = u.batch.DeleteRange(key, rows.end, nil)
			return errEnough
		}
		u.delete(key)
		return nil
	})
}

// SetNote implements store.Store.
func (s *Store) SetNote(ctx context.Context, name string, value []byte) error {
	return s.write(ctx, func(u *update) error {
		if key := namedKey(notePrefix, name); value == nil {
			u.delete(key)
		} else {
			u.set(key, value)
		}
		return nil
	})
}
