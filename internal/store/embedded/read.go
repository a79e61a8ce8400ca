package embedded

import (
	"context"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
)

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, session store.SessionID, rows store.Range) ([]store.Entry, error) {
	if err := s.beginRead(ctx); err != nil {
		return nil, err
	}
	defer s.endRead()
	return readRows(s.db, session, rows)
}

// maxReaders is how many calls read messages at a time. Pebble reads whole blocks, so that even a
// read of small messages may hold a neighbour's large one, and that for each level.
const maxReaders = 2

func (s *Store) beginRead(ctx context.Context) error { return s.enterThrough(ctx, s.readers) }

func (s *Store) endRead() {
	s.leave()
	<-s.readers
}

func readRows(from pebble.Reader, session store.SessionID, rows store.Range) ([]store.Entry, error) {
	if rows.MaxEntries <= 0 {
		return nil, nil
	}
	var entries []store.Entry
	size := 0
	err := scan(from, tableSpan(rows.Table, session, rows.From), func(key, value []byte) error {
		_, row, err := splitRowKey(key)
		entries = append(entries, store.Entry{Key: row, Value: own(value)})
		if size += len(value); err == nil && (len(entries) == rows.MaxEntries || size >= rows.MaxBytes) {
			return errEnough
		}
		return err
	})
	return entries, err
}

// Peek implements store.Store.
func (s *Store) Peek(ctx context.Context, clientID string) (store.Session, error) {
	if err := s.enter(ctx); err != nil {
		return store.Session{}, err
	}
	defer s.leave()
	view := s.db.NewSnapshot()
	defer closeView(view)
	id, err := getNumber(view, namedKey(clientPrefix, clientID))
	if err != nil {
		return store.Session{}, err
	}
	if id == 0 {
		return store.Session{}, store.ErrNotFound
	}
	return s.session(view, store.SessionID(id), clientID)
}

// closeView has no error to return: closing a snapshot only unlinks it.
func closeView(view *pebble.Snapshot) { _ = view.Close() }

func (s *Store) session(from pebble.Reader, id store.SessionID, clientID string) (store.Session, error) {
	state, err := readRows(from, id, store.Range{Table: store.State, MaxEntries: math.MaxInt, MaxBytes: math.MaxInt})
	session := store.Session{Claim: store.Claim{Session: id}, ClientID: clientID, State: state}
	s.claimsMu.RLock()
	defer s.claimsMu.RUnlock()
	if epoch, isClaimed := s.claims[id]; isClaimed {
		session.Epoch, session.Node = epoch, s.node
	}
	return session, err
}

// Sessions implements store.Store.
func (s *Store) Sessions(ctx context.Context, after string, limit int) ([]store.Session, error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.leave()
	view := s.db.NewSnapshot()
	defer closeView(view)
	if limit <= 0 {
		return nil, nil
	}
	var sessions []store.Session
	err := s.scanSessions(view, after, func(session store.Session) error {
		if sessions = append(sessions, session); len(sessions) == limit {
			return errEnough
		}
		return nil
	})
	return sessions, err
}

func (s *Store) scanSessions(from pebble.Reader, after string, visit func(store.Session) error) error {
	return scan(from, prefixSpan(clientPrefix).after(namedKey(clientPrefix, after)), func(key, value []byte) error {
		id, err := parseNumber(value)
		if err != nil {
			return err
		}
		session, err := s.session(from, store.SessionID(id), string(key[1:]))
		if err != nil {
			return err
		}
		return visit(session)
	})
}

// Notes implements store.Store.
func (s *Store) Notes(ctx context.Context) (map[string][]byte, error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.leave()
	notes := map[string][]byte{}
	err := scan(s.db, prefixSpan(notePrefix), func(key, value []byte) error {
		notes[string(key[1:])] = own(value)
		return nil
	})
	return notes, err
}
