package hold

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/store"
)

// minRejoinWait gives a node with a very short lease time to connect to the database.
const minRejoinWait = 2 * time.Second

// lease is this node's right to its sessions.
type lease struct {
	length atomic.Int64 // zero for a lease that lasts for ever
	term   atomic.Pointer[term]
}

// term is one unbroken run of the lease. Claims end with the term that they were made in.
type term struct {
	until atomic.Int64 // a wire.Instant
	// ctx ends with the term, so that no call of the store outlasts its claims.
	ctx context.Context
	end context.CancelFunc
}

// extend makes the term end a fifth before the database thinks so, so that
// devices and links are closed before another node opens its own.
func (t *term) extend(asked wire.Instant, length time.Duration) {
	if length == 0 {
		t.until.Store(math.MaxInt64)
	} else {
		t.until.Store(int64(asked.Add(length - length/5)))
	}
}

func (t *term) left() time.Duration {
	return time.Duration(t.until.Load() - int64(wire.Now()))
}

// valid is false for good once it has been: its caller may have forgotten a
// session, which a late renewal would leave claimed and not running.
func (t *term) valid() bool {
	if t.until.Load() != math.MaxInt64 && t.left() <= 0 {
		t.end()
	}
	return t.ctx.Err() == nil
}

// bound returns a context that ends with parent or with the term.
func (t *term) bound(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(t.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func (l *lease) valid() bool {
	return l.term.Load().valid()
}

// shared reports whether other nodes may own sessions.
func (l *lease) shared() bool {
	return l.length.Load() > 0
}

// renewEvery also bounds one attempt: a connection that hangs must leave time to try another.
func (l *lease) renewEvery() time.Duration {
	return time.Duration(l.length.Load()) / 4
}

// beginTerm needs a lease that owns nothing, or none at all.
func (m *Manager) beginTerm(ctx context.Context) error {
	asked := wire.Now()
	length, err := m.opts.Store.Renew(ctx)
	if errors.Is(err, store.ErrLeaseLost) {
		// The one that began when the store was opened has run out during a slow start.
		asked = wire.Now()
		length, err = m.opts.Store.Renew(ctx)
	}
	if err != nil {
		return err
	}
	t := new(term)
	t.ctx, t.end = context.WithCancel(m.ctx)
	t.extend(asked, length)
	m.lease.length.Store(int64(length))
	m.lease.term.Store(t)
	return nil
}

func (m *Manager) keepLease() {
	for m.lease.shared() {
		cause := m.renewUntilLost(m.lease.term.Load())
		if m.ctx.Err() != nil {
			return
		}
		m.giveUpSessions(cause)
		m.rejoin()
	}
}

// renewUntilLost returns once the term has ended.
func (m *Manager) renewUntilLost(t *term) (cause error) {
	defer t.end()
	for next := m.lease.renewEvery(); sleep(t.ctx, min(next, t.left())) && t.valid(); {
		ctx, cancel := context.WithTimeout(t.ctx, min(m.lease.renewEvery(), t.left()))
		asked := wire.Now()
		length, err := m.opts.Store.Renew(ctx)
		cancel()
		switch cause = err; {
		case err == nil:
			t.extend(asked, length)
			next = m.lease.renewEvery()
		case errors.Is(err, store.ErrLeaseLost):
			return err
		default:
			next = storeRetry
		}
	}
	return cmp.Or(cause, store.ErrLeaseLost)
}

func (m *Manager) giveUpSessions(cause error) {
	const detail = "this node's lease ran out: it gives up its held sessions until the database answers"
	m.dropAll(store.ErrLeaseLost.Error())
	m.opts.Logger.Error().Err(cause).Msg(detail)
	m.opts.Audit.Write(audit.Record{Event: audit.Session, Rule: "node.lease_lost", Detail: sentence(detail)})
}

// rejoin starts a new lease that owns nothing. The old one may have survived in
// the database, but the sessions in memory have not.
func (m *Manager) rejoin() {
	for {
		ctx, cancel := context.WithTimeout(m.ctx, max(m.lease.renewEvery(), minRejoinWait))
		err := m.opts.Store.Abandon(ctx)
		if err == nil {
			err = m.beginTerm(ctx)
		}
		cancel()
		if err == nil {
			m.opts.Logger.Info().Msg("this node has a lease again")
			m.lookForUnowned()
			return
		}
		if !m.pause(storeRetry) {
			return
		}
	}
}
