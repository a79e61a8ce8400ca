package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
)

// reservation is how long a session stays reserved for a node that has stopped asking for it.
const reservation = 2 * time.Second

// Node implements store.Claims. The name ends in a part that is new for each process.
func (s *Store) Node() string { return s.node }

// Wanted implements store.Claims.
func (s *Store) Wanted() <-chan string { return s.wanted }

// Vacated implements store.Claims. It signals for as long as a session is unclaimed.
func (s *Store) Vacated() <-chan struct{} { return s.vacated }

// claim calls one of the procedures for claims, and reads the sessions that it
// claimed. If that fails halfway, the next call gives them up again.
func (s *Store) claim(ctx context.Context, sql string, args ...any) (sessions []store.Session, err error) {
	err = s.claims.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		s.claimTurn++
		defer func() { s.unheard.Store(s.heardTurn != s.claimTurn) }()
		var claimed []int64
		err := conn.QueryRow(ctx, sql, append([]any{s.lease.Load(), s.claimTurn, s.heardTurn}, args...)...).Scan(&claimed)
		if err = confirmed(conn, err); err == nil && len(claimed) > 0 {
			rows, _ := conn.Query(ctx, selectSessions+`WHERE id = ANY ($1)`, claimed) // The rows carry the error.
			sessions, err = pgx.CollectRows(rows, scanSession)
		}
		if err != nil {
			return err
		}
		s.heardTurn = s.claimTurn
		// The lease may also have ended between the two queries, and the epochs be another node's.
		if claimed == nil || slices.ContainsFunc(sessions, func(got store.Session) bool { return got.Node != s.node }) {
			return store.ErrLeaseLost
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return sessions, nil
}

// Acquire implements store.Claims. For a session that this node has claimed it returns the same claim.
func (s *Store) Acquire(ctx context.Context, clientID string) (store.Session, error) {
	if store.IsLink(clientID) {
		// This raises the schema's version in the commit that creates the link.
		created, err := s.claim(ctx, `CALL mqttwall_create_link($1, $2, $3, $4)`, []byte(clientID))
		if err != nil {
			return store.Session{}, err
		}
		if len(created) > 0 {
			return created[0], nil
		}
	}
	unclaimed, stop := s.waiters.add(clientID)
	defer stop()
	for {
		claimed, err := s.claim(ctx, `CALL mqttwall_acquire($1, $2, $3, $4, $5)`, []byte(clientID), reservation)
		if err != nil {
			return store.Session{}, err
		}
		if len(claimed) > 0 {
			return claimed[0], nil
		}
		select {
		case <-unclaimed:
		case <-time.After(reservation / 4):
		case <-ctx.Done():
			return store.Session{}, ctx.Err()
		}
	}
}

// AcquireUnclaimed implements store.Claims.
func (s *Store) AcquireUnclaimed(ctx context.Context, limit int) ([]store.Session, error) {
	claimed, err := s.claim(ctx, `CALL mqttwall_acquire_unowned($1, $2, $3, $4)`, max(limit, 0))
	if len(claimed) > 0 && len(claimed) == limit {
		s.vacated.Send()
	}
	return claimed, err
}

// Unclaim implements store.Claims. Void claims are ignored.
func (s *Store) Unclaim(ctx context.Context, claims []store.Claim) error {
	var sessions, epochs []int64
	for _, c := range slices.SortedFunc(slices.Values(claims), compareClaims) {
		sessions, epochs = append(sessions, int64(c.Session)), append(epochs, int64(c.Epoch))
	}
	_, err := s.claim(ctx, `CALL mqttwall_release($1, $2, $3, $4, $5)`, sessions, epochs)
	if errors.Is(err, store.ErrLeaseLost) {
		return nil
	}
	return err
}

// Renew implements store.Claims.
func (s *Store) Renew(ctx context.Context) (time.Duration, error) {
	err := s.renewals.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if err := s.endAbandoned(ctx, conn); err != nil {
			return err
		}
		lease := s.lease.Load()
		if lease == 0 {
			err := conn.QueryRow(ctx, `CALL mqttwall_begin_lease($1, $2)`, s.node, s.length).Scan(&lease)
			// After a failover, another node could be given the number of an unconfirmed lease.
			if err = confirmed(conn, err); err == nil {
				s.lease.Store(lease)
				s.look.Send()
			}
			return err
		}
		var renewed bool
		if err := conn.QueryRow(ctx, `CALL mqttwall_renew($1, $2)`, lease, s.length).Scan(&renewed); err != nil || renewed {
			return err
		}
		s.abandon()
		return store.ErrLeaseLost
	})
	if err != nil {
		return 0, err
	}
	return s.length, nil
}

// Abandon implements store.Claims. This node's claims are void even if it fails.
func (s *Store) Abandon(ctx context.Context) error {
	if s.abandon(); s.abandoned.Load() == 0 {
		return nil
	}
	return s.renewals.do(ctx, s.endAbandoned)
}

func (s *Store) abandon() {
	if lease := s.lease.Swap(0); lease != 0 {
		s.abandoned.Store(lease)
	}
}

func (s *Store) endAbandoned(ctx context.Context, conn *pgx.Conn) error {
	lease := s.abandoned.Load()
	if lease == 0 {
		return nil
	}
	_, err := conn.Exec(ctx, `CALL mqttwall_abandon($1)`, lease)
	if err = confirmed(conn, err); err == nil {
		s.abandoned.CompareAndSwap(lease, 0)
	}
	return err
}
