package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/store/seal"
)

const loadBatchBytes = 4 << 20

// loadTables says where each kind of record goes.
var loadTables = map[archive.Kind]struct {
	name    string
	columns []string
}{
	archive.Session: {"mqttwall_sessions", []string{"id", "client_id"}},
	archive.Row:     {"mqttwall_rows", []string{"session", "kind", "key", "value"}},
	archive.Note:    {"mqttwall_notes", []string{"name", "value"}},
	archive.File:    {"mqttwall_files", []string{"name", "sealed"}},
}

// Loader fills an empty database in one transaction. It implements archive.Target.
type Loader struct {
	*transaction
	pending map[archive.Kind][][]any
	size    int
}

// Load prepares a database for content that is sealed under key. It refuses one
// that is in use or holds anything.
func Load(ctx context.Context, options Options, key *seal.Key) (*Loader, error) {
	db, err := newDatabase(options)
	if err != nil {
		return nil, err
	}
	t, err := db.begin(ctx)
	if err != nil {
		return nil, db.refusal(err)
	}
	t.key = key
	l := &Loader{transaction: t, pending: map[archive.Kind][][]any{}}
	if err := l.prepare(ctx); err != nil {
		return nil, errors.Join(db.refusal(err), t.Close())
	}
	return l, nil
}

func (l *Loader) prepare(ctx context.Context) error {
	if _, err := migrate(ctx, l.tx); err != nil {
		return err
	}
	if err := l.keepNodesOut(ctx); err != nil {
		return err
	}
	for _, table := range loadTables {
		var filled bool
		if err := l.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+table.name+`)`).Scan(&filled); err != nil {
			return err
		}
		if filled {
			return fmt.Errorf("it is %w; use a new database", archive.ErrNotEmpty)
		}
	}
	return recordKey(ctx, l.tx, l.key)
}

// Put implements archive.Target.
func (l *Loader) Put(ctx context.Context, r archive.Record) error {
	var row []any
	switch r.Kind {
	case archive.LastSession:
		_, err := l.tx.Exec(ctx, `SELECT setval(pg_get_serial_sequence('mqttwall_sessions', 'id'), $1, $2)`,
			max(int64(r.Session), 1), r.Session > 0)
		return err
	case archive.Session:
		if r.IsLink() {
			if err := raiseVersion(ctx, l.tx, linkVersion); err != nil {
				return err
			}
		}
		row = []any{int64(r.Session), []byte(r.Name)}
	case archive.Row:
		row = []any{int64(r.Session), int16(r.Table), int64(r.Key), append([]byte{}, r.Value...)}
	case archive.Note:
		row = []any{[]byte(r.Name), append([]byte{}, r.Value...)}
	case archive.File:
		row = []any{r.Name, l.key.Seal(r.Value, fileContext(r.Name))}
	}
	l.pending[r.Kind] = append(l.pending[r.Kind], row)
	const rowOverhead = 128
	if l.size += rowOverhead + len(r.Name) + len(r.Value); l.size < loadBatchBytes {
		return nil
	}
	return l.flush(ctx)
}

func (l *Loader) flush(ctx context.Context) error {
	for kind, rows := range l.pending {
		table := loadTables[kind]
		if _, err := l.tx.CopyFrom(ctx, pgx.Identifier{table.name}, table.columns, pgx.CopyFromRows(rows)); err != nil {
			return markFull(err)
		}
	}
	clear(l.pending)
	l.size = 0
	return nil
}

// Dump implements archive.Target.
func (l *Loader) Dump(ctx context.Context, emit func(archive.Record) error) error {
	if err := l.flush(ctx); err != nil {
		return err
	}
	return l.transaction.Dump(ctx, emit)
}

// Finish implements archive.Target.
func (l *Loader) Finish(ctx context.Context) error {
	if err := l.flush(ctx); err != nil {
		return err
	}
	return confirmed(l.conn, l.tx.Commit(ctx))
}
