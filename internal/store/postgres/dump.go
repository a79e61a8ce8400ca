package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// A dump or a load takes as long as its other end does.
const noTimeouts = `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;`

const noWorkers = `SET LOCAL max_parallel_workers_per_gather = 0;`

// selectRecords is one statement, and so sees one moment. Its columns are an archive.Record.
// $1 is the prefix of links. The parts come in order, as long as no parallel workers share them.
var selectRecords = fmt.Sprintf(`
	SELECT %d, id, 0::smallint, 0::bigint, client_id, ''::bytea FROM mqttwall_sessions WHERE position($1::bytea IN client_id) = 1
	UNION ALL SELECT %d, coalesce(pg_sequence_last_value(pg_get_serial_sequence('mqttwall_sessions', 'id')::regclass), 0),
		0::smallint, 0, '', ''
	UNION ALL SELECT %d, id, 0::smallint, 0, client_id, '' FROM mqttwall_sessions WHERE position($1::bytea IN client_id) <> 1
	UNION ALL (SELECT %d, session, kind, key, '', value FROM mqttwall_rows ORDER BY kind, session, key)
	UNION ALL SELECT %d, 0, 0::smallint, 0, name, value FROM mqttwall_notes
	UNION ALL SELECT %d, 0, 0::smallint, 0, convert_to(name, 'UTF8'), sealed FROM mqttwall_files`,
	archive.Session, archive.LastSession, archive.Session, archive.Row, archive.Note, archive.File)

// transaction is a connection of its own, outside any lease, with one open transaction.
type transaction struct {
	conn *pgx.Conn
	tx   pgx.Tx
	key  *seal.Key
}

func (d *database) begin(ctx context.Context) (*transaction, error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	tx, err := conn.Begin(ctx)
	if err == nil {
		_, err = tx.Exec(ctx, noTimeouts+noWorkers)
	}
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	return &transaction{conn: conn, tx: tx}, nil
}

// Dump implements archive.Source.
func (t *transaction) Dump(ctx context.Context, emit func(archive.Record) error) error {
	var (
		r    archive.Record
		name []byte
	)
	// Closing rows early would read them all; a cancelled context ends the connection instead.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, _ := t.tx.Query(ctx, selectRecords, []byte(store.LinkPrefix)) // The rows carry the error.
	_, err := pgx.ForEachRow(rows, []any{&r.Kind, &r.Session, &r.Table, &r.Key, &name, &r.Value}, func() (err error) {
		if r.Name = string(name); r.Kind == archive.File {
			r.Value, err = openFile(t.key, r.Name, r.Value)
		}
		if err == nil {
			err = emit(r)
		}
		if err != nil {
			cancel()
		}
		return err
	})
	return err
}

// Close rolls back what was not committed.
func (t *transaction) Close() error {
	hangUp(t.conn)
	return nil
}

// keepNodesOut fails if a node is running, and holds up any that starts.
func (t *transaction) keepNodesOut(ctx context.Context) error {
	if _, err := t.tx.Exec(ctx, `LOCK TABLE mqttwall_leases IN EXCLUSIVE MODE`); err != nil {
		return err
	}
	var nodes []string
	err := t.tx.QueryRow(ctx, `SELECT ARRAY(SELECT node FROM mqttwall_leases WHERE expires > clock_timestamp() ORDER BY node)`).Scan(&nodes)
	if err == nil && len(nodes) > 0 {
		return fmt.Errorf("it is %w (%s); stop all nodes first", archive.ErrInUse, strings.Join(nodes, ", "))
	}
	return err
}

// Dump implements archive.Source on a snapshot, while all nodes go on.
func (s *Store) Dump(ctx context.Context, emit func(archive.Record) error) error {
	t, err := s.db.begin(ctx)
	if err != nil {
		return err
	}
	defer t.Close()
	t.key = s.key
	return t.Dump(ctx, emit)
}

// Dumper reads a database without becoming one of its nodes. It implements archive.Source.
type Dumper struct{ *transaction }

// OpenDumper refuses a database that no node has used. If alone is set it also
// refuses one that is in use, and lets no node start until Close.
func OpenDumper(ctx context.Context, options Options, alone bool) (*Dumper, error) {
	db, err := newDatabase(options)
	if err != nil {
		return nil, err
	}
	key, err := db.recordedKey(ctx, options.KeyFile)
	if err != nil {
		return nil, db.refusal(err)
	}
	t, err := db.begin(ctx)
	if err != nil {
		return nil, db.refusal(err)
	}
	if t.key = key; alone {
		if err := t.keepNodesOut(ctx); err != nil {
			return nil, errors.Join(db.refusal(err), t.Close())
		}
	}
	return &Dumper{t}, nil
}

// Key returns the key that all nodes share.
func (d *Dumper) Key() *seal.Key { return d.key }

func (d *database) recordedKey(ctx context.Context, keyFile string) (key *seal.Key, err error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	err = inSchema(ctx, conn, func(_ pgx.Tx, fingerprint string) (err error) {
		if fingerprint == "" {
			return errors.New("it holds no store")
		}
		key, err = loadSharedKey(keyFile, fingerprint)
		return err
	})
	return key, err
}
