package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqttwall/mqttwall/internal/store"
)

var errClosed = errors.New("the store is closed")

// pool lends connections. pgxpool would count a silent connection against its
// size for the 15 seconds that it tries to cancel its query, longer than a lease.
type pool struct {
	db    *database
	life  context.Context
	slots chan slot
	// settings follow the database's own.
	settings []string
}

type slot struct {
	conn   *pgx.Conn
	faults uint64
}

func newPool(life context.Context, db *database, size int, settings ...string) *pool {
	p := &pool{db: db, life: life, slots: make(chan slot, size), settings: settings}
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
		if s.conn, err = p.db.connect(ctx, p.settings...); err != nil {
			return err
		}
	}
	err = confirmed(s.conn, f(ctx, s.conn))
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

// SQLSTATE codes. A server that has turned read-only answers with the first.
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
