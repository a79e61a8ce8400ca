package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// pollInterval bounds the delay when a notification is lost or a lease runs out.
	pollInterval    = 500 * time.Millisecond
	measureInterval = 5 * time.Second
	// watchLimit bounds each step of the background work, so that a silent connection is replaced.
	watchLimit = 5 * time.Second
	// maxWanted is the most sessions that a node is asked for at once.
	maxWanted = 1024

	// leaseEnded is the notification that concerns every waiter. That of an
	// unclaimed session is the digest of a client id.
	leaseEnded = "ended"
)

// watch asks the database what there is to do, on a timer and on each notification.
func (s *Store) watch() {
	away := false
	measured := time.Now()
	for s.life.Err() == nil {
		ctx, cancel := context.WithTimeout(s.life, watchLimit)
		err := s.poll(ctx)
		if err == nil && time.Since(measured) > measureInterval {
			measured, err = time.Now(), s.measure(ctx)
		}
		if err == nil && s.unheard.Load() {
			err = s.Unclaim(ctx, nil)
		}
		cancel()
		if err != nil && !away && s.life.Err() == nil {
			s.log.Error().Err(err).Str("database", s.db.name).Msg("the store's database does not answer")
		} else if err == nil && away {
			s.log.Info().Str("database", s.db.name).Msg("the store's database answers again")
		}
		away = err != nil
		select {
		case <-s.look:
		case <-time.After(pollInterval):
		case <-s.life.Done():
		}
	}
}

func (s *Store) poll(ctx context.Context) error {
	var (
		wanted [][]byte
		vacant bool
	)
	err := s.watching.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `CALL mqttwall_watch($1, $2)`, s.lease.Load(), maxWanted).Scan(&wanted, &vacant)
	})
	// What was not picked up since the last poll may no longer be true.
	for stale := true; stale; {
		select {
		case <-s.wanted:
		default:
			stale = false
		}
	}
	for _, clientID := range wanted {
		s.wanted <- string(clientID)
	}
	if vacant {
		s.vacated.Send()
	}
	return err
}

// listen only makes hand-overs quick. Polling does the same without it, and reports outages.
func (s *Store) listen() {
	for s.life.Err() == nil {
		_ = s.listenOnce()
		wait.For(s.life, pollInterval)
	}
}

func (s *Store) listenOnce() error {
	faults := s.db.faults.Load()
	ctx, cancel := context.WithTimeout(s.life, watchLimit)
	conn, err := s.db.connect(ctx)
	cancel()
	if err != nil {
		return err
	}
	defer hangUp(conn)
	// A server that has turned read-only lets a listener stay, and has nothing more to tell it.
	for err == nil && faults == s.db.faults.Load() {
		// Listening again changes nothing, but proves that the connection works.
		ctx, cancel := context.WithTimeout(s.life, watchLimit)
		_, err = conn.Exec(ctx, `LISTEN mqttwall`)
		for err == nil {
			var notice *pgconn.Notification
			if notice, err = conn.WaitForNotification(ctx); err == nil {
				s.waiters.wake(notice.Payload)
				s.look.Send()
			}
		}
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && !conn.IsClosed() {
			err = nil
		}
	}
	return err
}

// waiters are the calls of Acquire, by the digest of their client id.
type waiters struct {
	mu       sync.Mutex
	byDigest map[string]map[wait.Signal]bool
}

func (w *waiters) add(clientID string) (woken <-chan struct{}, remove func()) {
	sum := sha256.Sum256([]byte(clientID))
	digest := hex.EncodeToString(sum[:])
	c := wait.NewSignal()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byDigest == nil {
		w.byDigest = map[string]map[wait.Signal]bool{}
	}
	if w.byDigest[digest] == nil {
		w.byDigest[digest] = map[wait.Signal]bool{}
	}
	w.byDigest[digest][c] = true
	return c, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byDigest[digest], c); len(w.byDigest[digest]) == 0 {
			delete(w.byDigest, digest)
		}
	}
}

func (w *waiters) wake(notification string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.byDigest[notification] {
		c.Send()
	}
	if notification != leaseEnded {
		return
	}
	for _, calls := range w.byDigest {
		for c := range calls {
			c.Send()
		}
	}
}
