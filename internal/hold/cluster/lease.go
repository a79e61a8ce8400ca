package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// StoreTimeout bounds one call of the store.
	StoreTimeout = 10 * time.Second
	// StoreRetry separates two attempts.
	StoreRetry = 200 * time.Millisecond
	// SlowestStore is in bytes a second.
	SlowestStore = 2 << 20

	// minRejoinWait gives a node with a very short lease time to connect to the database.
	minRejoinWait = 2 * time.Second
)

// Lease is this node's right to its sessions.
type Lease struct {
	store  store.Claims
	length atomic.Int64 // zero for a lease that lasts for ever
	term   atomic.Pointer[Term]
}

// Term is one unbroken run of the lease. Claims end with the term that they were made in.
type Term struct {
	until   atomic.Int64 // a wire.Instant
	settled atomic.Bool
	// ctx ends with the term, so that no call of the store outlasts its claims.
	ctx context.Context
	end context.CancelFunc
}

// Extend follows a renewal that was asked for at the given time. The term ends a fifth before the
// database thinks so, so that devices and links are closed before another node opens its own.
func (t *Term) Extend(asked wire.Instant, length time.Duration) {
	if length == 0 {
		t.until.Store(math.MaxInt64)
	} else {
		t.until.Store(int64(asked.Add(length - length/5)))
	}
}

// Settled reports whether the node has started all sessions that no node ran when the term began.
func (t *Term) Settled() bool { return t.settled.Load() }

// Context ends with the term.
func (t *Term) Context() context.Context { return t.ctx }

func (t *Term) left() time.Duration {
	return time.Duration(t.until.Load() - int64(wire.Now()))
}

// Valid is false for good once it has been: its caller may have forgotten a
// session, which a late renewal would leave claimed and not running.
func (t *Term) Valid() bool {
	if t.until.Load() != math.MaxInt64 && t.left() <= 0 {
		t.end()
	}
	return t.ctx.Err() == nil
}

// bound returns a context that ends with parent or with the term.
func (t *Term) bound(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(t.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

// Term returns the present term, or the last one.
func (l *Lease) Term() *Term { return l.term.Load() }

// Valid reports whether the node may run sessions.
func (l *Lease) Valid() bool { return l.Term().Valid() }

// Shared reports whether other nodes may run sessions.
func (l *Lease) Shared() bool { return l.length.Load() > 0 }

// StoreContext bounds one call of the store on behalf of this term's claims.
// One that moves many bytes gets more time, or it would fail at every attempt.
func (l *Lease) StoreContext(bytes int) (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.Term().ctx, StoreTimeout+time.Duration(bytes/SlowestStore)*time.Second)
}

// renewEvery also bounds one attempt: a connection that hangs must leave time to try another.
func (l *Lease) renewEvery() time.Duration { return time.Duration(l.length.Load()) / 4 }

// begin starts a term that lasts no longer than life. It needs a lease without claims, or none at all.
func (l *Lease) begin(ctx, life context.Context) error {
	asked := wire.Now()
	length, err := l.store.Renew(ctx)
	if errors.Is(err, store.ErrLeaseLost) {
		// The one that began when the store was opened has run out during a slow start.
		asked = wire.Now()
		length, err = l.store.Renew(ctx)
	}
	if err != nil {
		return err
	}
	t := new(Term)
	t.ctx, t.end = context.WithCancel(life)
	t.Extend(asked, length)
	l.length.Store(int64(length))
	l.term.Store(t)
	return nil
}

// keep renews the lease, and takes a new one whenever it is lost, until life ends.
func (l *Lease) keep(life context.Context, lost func(cause error), regained func()) {
	for l.Shared() {
		cause := l.renewUntilLost(l.Term())
		if life.Err() != nil {
			return
		}
		if lost(cause); l.rejoin(life) {
			regained()
		}
	}
}

// renewUntilLost returns once the term has ended.
func (l *Lease) renewUntilLost(t *Term) (cause error) {
	defer t.end()
	for next := l.renewEvery(); wait.For(t.ctx, min(next, t.left())) && t.Valid(); {
		ctx, cancel := context.WithTimeout(t.ctx, min(l.renewEvery(), t.left()))
		asked := wire.Now()
		length, err := l.store.Renew(ctx)
		cancel()
		switch cause = err; {
		case err == nil:
			t.Extend(asked, length)
			next = l.renewEvery()
		case errors.Is(err, store.ErrLeaseLost):
			return err
		default:
			next = StoreRetry
		}
	}
	return cmp.Or(cause, store.ErrLeaseLost)
}

// rejoin starts a new lease without claims. The old one may have survived in
// the database, but the sessions in memory have not.
func (l *Lease) rejoin(life context.Context) bool {
	for {
		ctx, cancel := context.WithTimeout(life, max(l.renewEvery(), minRejoinWait))
		err := l.store.Abandon(ctx)
		if err == nil {
			err = l.begin(ctx, life)
		}
		cancel()
		if err == nil || !wait.For(life, StoreRetry) {
			return err == nil
		}
	}
}
