package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/wait"
)

// locks let one node at a time order a certificate. A lock is refreshed while it
// is held, and so outlasts a dead node by no more than its length.
type locks struct {
	pool   *pool
	length time.Duration

	mu   sync.Mutex
	held map[string]heldLock
}

type heldLock struct {
	holder string
	stop   context.CancelFunc
}

var _ certmagic.TryLocker = (*locks)(nil)

func newLocks(s *Store) *locks {
	return &locks{pool: s.general, length: 3 * s.length, held: map[string]heldLock{}}
}

func (l *locks) Lock(ctx context.Context, name string) error {
	for {
		if locked, err := l.TryLock(ctx, name); locked || err != nil {
			return err
		}
		if !wait.For(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

func (l *locks) TryLock(ctx context.Context, name string) (bool, error) {
	holder := rand.Text()
	won, err := query(ctx, l.pool, pgx.RowTo[bool], `
		INSERT INTO mqttwall_locks AS l VALUES ($1, $2, clock_timestamp() + $3)
		ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires = excluded.expires
			WHERE l.expires <= clock_timestamp() OR l.holder = excluded.holder
		RETURNING true`, name, holder, l.length)
	if len(won) == 0 {
		return false, err
	}
	holding, stop := context.WithCancel(l.pool.life)
	go l.refresh(holding, name, holder)
	l.mu.Lock()
	defer l.mu.Unlock()
	if lost, found := l.held[name]; found {
		lost.stop()
	}
	l.held[name] = heldLock{holder, stop}
	return true, nil
}

func (l *locks) refresh(holding context.Context, name, holder string) {
	for wait.For(holding, l.length/6) {
		ctx, cancel := context.WithTimeout(l.pool.life, l.length/3)
		// At worst the lock runs out, and two nodes order the same certificate.
		_ = l.pool.exec(ctx, `UPDATE mqttwall_locks SET expires = clock_timestamp() + $3 WHERE name = $1 AND holder = $2`,
			name, holder, l.length)
		cancel()
	}
}

func (l *locks) Unlock(ctx context.Context, name string) error {
	l.mu.Lock()
	lock, found := l.held[name]
	delete(l.held, name)
	l.mu.Unlock()
	if !found {
		return fmt.Errorf("the lock %q is not held", name)
	}
	lock.stop()
	// certmagic unlocks with the context of the work, which may have been cancelled.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), watchLimit)
	defer cancel()
	return l.pool.exec(ctx, `DELETE FROM mqttwall_locks WHERE name = $1 AND holder = $2`, name, lock.holder)
}
