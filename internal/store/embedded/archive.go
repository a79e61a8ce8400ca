package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
)

// Dump implements archive.Source on a snapshot, while commits go on.
func (s *Store) Dump(ctx context.Context, emit func(archive.Record) error) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	view := s.db.NewSnapshot()
	defer closeView(view)
	if err := dumpLinks(view, emit); err != nil {
		return err
	}
	last, err := getNumber(view, lastSessionKey)
	if err == nil {
		err = emit(archive.Record{Kind: archive.LastSession, Session: store.SessionID(last)})
	}
	if err != nil {
		return err
	}
	return scan(view, span{}, func(key, value []byte) error {
		if s.life.Err() != nil {
			return errClosed
		}
		record, err := recordOf(key, value)
		if err = cmp.Or(err, ctx.Err()); err != nil || record.Kind == 0 || record.IsLink() {
			return err
		}
		return emit(record)
	})
}

func dumpLinks(from pebble.Reader, emit func(archive.Record) error) error {
	clients := span{namedKey(clientPrefix, store.LinkPrefix), prefixSpan(clientPrefix).end}
	return scan(from, clients, func(key, value []byte) error {
		clientID := string(key[1:])
		if !store.IsLink(clientID) {
			return errEnough
		}
		id, err := parseNumber(value)
		if err != nil {
			return err
		}
		return emit(archive.Record{Kind: archive.Session, Session: store.SessionID(id), Name: clientID})
	})
}

// recordOf returns no kind for an entry that a load derives from others.
func recordOf(key, value []byte) (archive.Record, error) {
	switch key[0] {
	case clientPrefix, commitPrefix, metaPrefix:
		return archive.Record{}, nil
	case notePrefix:
		return archive.Record{Kind: archive.Note, Name: string(key[1:]), Value: value}, nil
	case sessionPrefix:
		id, err := parseNumber(key[1:])
		return archive.Record{Kind: archive.Session, Session: store.SessionID(id), Name: string(value)}, err
	}
	session, row, err := splitRowKey(key)
	return archive.Record{Kind: archive.Row, Table: store.Table(key[0]), Session: session, Key: row, Value: value}, err
}

const loadBatchBytes = 1 << 20

// Loader fills an empty store. It implements archive.Target, but takes no files.
type Loader struct {
	store    *Store
	pending  []archive.Record
	size     int
	finished bool
}

// Load prepares dir for a load. It refuses a store that is in use or holds
// anything, and discards what an interrupted load has left.
func Load(ctx context.Context, dir string, options Options) (*Loader, error) {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	folder, err := lockFolder(options.FS, dir)
	if err != nil {
		return nil, err
	}
	var s *Store
	if err = folder.discardLoad(); err == nil {
		s, err = openLocked(folder, options)
	}
	if err != nil {
		return nil, errors.Join(err, folder.unlock())
	}
	err = s.Dump(ctx, func(r archive.Record) error {
		if r.Kind == archive.LastSession {
			return nil
		}
		return fmt.Errorf("the store in %s is %w; move that folder away first", dir, archive.ErrNotEmpty)
	})
	if err == nil {
		err = folder.mark(loadingMark)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &Loader{store: s}, nil
}

// Put implements archive.Target.
func (l *Loader) Put(ctx context.Context, r archive.Record) error {
	r.Value = own(r.Value)
	l.pending = append(l.pending, r)
	if l.size += rowKeySize + len(r.Name) + len(r.Value); l.size < loadBatchBytes {
		return nil
	}
	return l.flush(ctx)
}

func (l *Loader) flush(ctx context.Context) error {
	records := l.pending
	l.pending, l.size = nil, 0
	return l.store.write(ctx, func(u *update) error {
		for _, r := range records {
			switch r.Kind {
			case archive.LastSession:
				u.set(lastSessionKey, number(uint64(r.Session)))
			case archive.Session:
				u.addSession(r.Session, r.Name)
			case archive.Row:
				u.change(r.Session, store.Change{Table: r.Table, Key: r.Key, Value: r.Value})
			case archive.Note:
				u.set(namedKey(notePrefix, r.Name), r.Value)
			case archive.File:
				return errors.New("the embedded store keeps no certificate files")
			}
		}
		return nil
	})
}

// Dump implements archive.Target.
func (l *Loader) Dump(ctx context.Context, emit func(archive.Record) error) error {
	if err := l.flush(ctx); err != nil {
		return err
	}
	return l.store.Dump(ctx, emit)
}

// Finish implements archive.Target.
func (l *Loader) Finish(ctx context.Context) error {
	if err := l.flush(ctx); err != nil {
		return err
	}
	l.finished = true
	return l.store.folder.unmark(loadingMark)
}

// Close implements archive.Target.
func (l *Loader) Close() error {
	if err := l.store.Close(); err != nil || l.finished {
		return err
	}
	// The mark keeps a proxy from opening the store between the two locks.
	folder, err := lockFolder(l.store.folder.fs, l.store.folder.dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.discardLoad(), folder.unlock())
}

// discardLoad empties a folder if a load into it has not finished.
func (f *folder) discardLoad() error {
	if _, err := f.isFresh(); !errors.Is(err, errHalfLoaded) {
		return err
	}
	if err := f.clear(); err != nil {
		return err
	}
	return f.unmark(loadingMark)
}
