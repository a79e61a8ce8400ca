package embedded

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
)

// letterTotal is the size of all dead letters. It is counted once, when it is first asked for.
// From then on each write adds its difference.
type letterTotal struct {
	counting sync.Mutex
	// followed says that the writes keep bytes up to date, and counted that bytes includes the older letters.
	followed, counted atomic.Bool
	bytes             atomic.Int64
}

// DeadLetterBytes implements store.Store.
func (s *Store) DeadLetterBytes(ctx context.Context) (int64, error) {
	total := &s.letters
	total.counting.Lock()
	defer total.counting.Unlock()
	if total.counted.Load() && total.followed.Load() {
		return total.bytes.Load(), nil
	}
	if err := s.enter(ctx); err != nil {
		return 0, err
	}
	defer s.leave()
	if err := s.takeTurn(ctx); err != nil {
		return 0, err
	}
	view := s.db.NewSnapshot()
	defer closeView(view)
	total.bytes.Store(0)
	total.counted.Store(false)
	total.followed.Store(true)
	s.endTurn()

	for after, more := (store.DeadLetterID{}), true; more; {
		more = false
		err := s.scanLetters(ctx, view, after, store.MaxPageBytes, func(id store.DeadLetterID, value []byte) {
			after, more = id, true
			total.bytes.Add(int64(len(value)))
		})
		if err != nil {
			return 0, err
		}
	}
	total.counted.Store(true)
	return total.bytes.Load(), nil
}

// letterGrowth returns how many bytes of dead letters an update will add.
func (s *Store) letterGrowth(u *update) (growth int64) {
	if !s.letters.followed.Load() {
		return 0
	}
	for id, size := range u.letters {
		growth += int64(size)
		switch old, closer, err := s.db.Get(rowKey(store.DeadLetters, id.Session, id.Key)); {
		case err == nil:
			growth -= int64(len(old))
			_ = closer.Close() // It only gives the value back.
		case !errors.Is(err, pebble.ErrNotFound):
			s.letters.followed.Store(false) // The write matters more, and the letters can be counted anew.
		}
	}
	return growth
}

// scanLetters visits one page of dead letters.
func (s *Store) scanLetters(ctx context.Context, from pebble.Reader, after store.DeadLetterID, limit int, visit func(store.DeadLetterID, []byte)) error {
	if err := s.beginRead(ctx); err != nil {
		return err
	}
	defer s.endRead()
	if limit <= 0 {
		return nil
	}
	size := 0
	keys := prefixSpan(byte(store.DeadLetters)).after(rowKey(store.DeadLetters, after.Session, after.Key))
	return scan(from, keys, func(key, value []byte) error {
		session, row, err := splitRowKey(key)
		if err != nil {
			return err
		}
		visit(store.DeadLetterID{Session: session, Key: row}, value)
		if limit, size = limit-1, size+len(value); limit == 0 || size >= store.MaxPageBytes {
			return errEnough
		}
		return nil
	})
}

// DeadLetters implements store.Store.
func (s *Store) DeadLetters(ctx context.Context, after store.DeadLetterID, limit int) (letters []store.DeadLetter, err error) {
	err = s.scanLetters(ctx, s.db, after, limit, func(id store.DeadLetterID, value []byte) {
		letters = append(letters, store.DeadLetter{DeadLetterID: id, Value: own(value)})
	})
	return letters, err
}

// DeadLetterSizes implements store.Store.
func (s *Store) DeadLetterSizes(ctx context.Context, after store.DeadLetterID, limit int) (sizes []store.DeadLetterSize, err error) {
	err = s.scanLetters(ctx, s.db, after, limit, func(id store.DeadLetterID, value []byte) {
		size := store.DeadLetterSize{DeadLetterID: id, Size: int64(len(value))}
		if len(sizes) == 0 || sizes[len(sizes)-1].Session != id.Session {
			size.Head = own(value[:min(len(value), store.HeadBytes)])
		}
		sizes = append(sizes, size)
	})
	return sizes, err
}

// RemoveDeadLetters implements store.Store.
func (s *Store) RemoveDeadLetters(ctx context.Context, ids []store.DeadLetterID) error {
	return s.write(ctx, func(u *update) error {
		for _, id := range ids {
			u.change(id.Session, store.Change{Table: store.DeadLetters, Key: id.Key})
		}
		return nil
	})
}
