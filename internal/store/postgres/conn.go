package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqttwall/mqttwall/internal/store"
)

var errClosed = errors.New("the store is closed")

const (
	// callLimit bounds a call whose context does not, on both ends.
	callLimit    = time.Minute
	connectLimit = 10 * time.Second
)

// sessionSettings make commits durable whatever the server's defaults say, bound
// how long a lost node's session lives, and fix plans on the indexes, as
// statistics say little about a queue.
const sessionSettings = `
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
	SET default_transaction_isolation = 'read committed';
	SET statement_timeout = %[1]d;
	SET lock_timeout = 0;
	SET idle_in_transaction_session_timeout = %[2]d;
	SET tcp_keepalives_idle = 30;
	SET tcp_keepalives_interval = 10;
	SET tcp_keepalives_count = 3;
	SET plan_cache_mode = force_generic_plan;
	SET enable_seqscan = off;
	SET enable_bitmapscan = off;
	SET max_parallel_workers_per_gather = 0;
	SET jit = off`

// database makes connections.
type database struct {
	config   *pgx.ConnConfig
	settings string
	// name is safe to print.
	name string
	// faults rises when a connection fails, which condemns all that are older.
	faults atomic.Uint64
}

func newDatabase(options Options) (*database, error) {
	config, err := pgx.ParseConfig(options.URL)
	if err != nil {
		// The parser's message can quote a mistyped password.
		return nil, errors.New("the store's URL is not a valid PostgreSQL URL")
	}
	if options.Password != "" {
		config.Password = options.Password
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectLimit
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "mqttwall"
	}
	return &database{
		config:   config,
		settings: fmt.Sprintf(sessionSettings, callLimit.Milliseconds(), max(options.lease(), 5*time.Second).Milliseconds()),
		name:     net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database,
	}, nil
}

func (d *database) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, d.config)
	if err != nil {
		return nil, unreachable{err}
	}
	if _, err := conn.Exec(ctx, d.settings); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

// refusal is the error of a store that cannot be opened.
func (d *database) refusal(err error) error {
	return fmt.Errorf("cannot use the database %s: %w", d.name, err)
}

// unreachable says in one line what pgx lists for every address and TLS mode that it tried.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

func (u unreachable) Error() string {
	if refused, ok := errors.AsType[*pgconn.PgError](u.error); ok {
		return refused.Message
	}
	if failed, ok := errors.AsType[*net.OpError](u.error); ok {
		return failed.Error()
	}
	return u.error.Error()
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed in any case.
}

// pool lends connections. pgxpool would count a silent connection against its
// size for the 15 seconds that it tries to cancel its query, longer than a lease.
type pool struct {
	db    *database
	life  context.Context
	slots chan slot
}

type slot struct {
	conn   *pgx.Conn
	faults uint64
}

func newPool(life context.Context, db *database, size int) *pool {
	p := &pool{db: db, life: life, slots: make(chan slot, size)}
	for range size {
		p.slots <- slot{}
	}
	return p
}

type call func(ctx context.Context, conn *pgx.Conn) error

// do gives f a connection to itself, and runs it a second time if an idle
// connection turns out to be dead.
func (p *pool) do(ctx context.Context, f call) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if p.life.Err() != nil {
		return errClosed
	}
	defer context.AfterFunc(p.life, cancel)()
	var s slot
	select {
	case s = <-p.slots:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { p.slots <- s }()
	if s.conn != nil && s.faults != p.db.faults.Load() {
		s.drop()
	}
	reused := s.conn != nil
	err := p.try(ctx, &s, f)
	if err != nil && reused && s.conn == nil && ctx.Err() == nil {
		err = p.try(ctx, &s, f)
	}
	return markFull(err)
}

func (p *pool) try(ctx context.Context, s *slot, f call) (err error) {
	if s.conn == nil {
		s.faults = p.db.faults.Load()
		if s.conn, err = p.db.connect(ctx); err != nil {
			return err
		}
	}
	err = f(ctx, s.conn)
	if err != nil && (s.conn.IsClosed() || hasCode(err, readOnlyTransaction)) {
		if !errors.Is(ctx.Err(), context.Canceled) {
			p.db.faults.CompareAndSwap(s.faults, s.faults+1)
		}
		s.drop()
	}
	return err
}

func (s *slot) drop() {
	if s.conn != nil {
		hangUp(s.conn)
		s.conn = nil
	}
}

func (p *pool) exec(ctx context.Context, sql string, args ...any) error {
	return p.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

func query[T any](ctx context.Context, p *pool, scan pgx.RowToFunc[T], sql string, args ...any) (found []T, err error) {
	err = p.do(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, sql, args...) // The rows carry the error.
		found, err = pgx.CollectRows(rows, scan)
		return err
	})
	return found, err
}

// close waits for running calls, which the end of life has cancelled.
func (p *pool) close() {
	for range cap(p.slots) {
		s := <-p.slots
		s.drop()
	}
}

// SQLSTATE codes. A server that has become a standby answers with the first.
const (
	readOnlyTransaction = "25006"
	diskFull            = "53100"
)

func hasCode(err error, code string) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refused.Code == code
}

func markFull(err error) error {
	if hasCode(err, diskFull) {
		return fmt.Errorf("%w: %w", store.ErrFull, err)
	}
	return err
}
