// Package postgres is the store that several nodes share. PostgreSQL's clock and
// locks decide which node runs a session; the rules are in migrations/001.sql.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// Options need a URL and a KeyFile.
type Options struct {
	URL string
	// Password, if set, replaces the URL's.
	Password string
	// KeyFile is made only if the database has no key recorded.
	KeyFile string
	// Node defaults to the host's name.
	Node string
	// Lease defaults to ten seconds.
	Lease  time.Duration
	Logger zerolog.Logger
}

func (o Options) lease() time.Duration { return cmp.Or(o.Lease, 10*time.Second) }

// Store implements store.Store.
type Store struct {
	db     *database
	key    *seal.Key
	log    zerolog.Logger
	node   string
	length time.Duration

	life    context.Context
	endLife context.CancelFunc
	workers sync.WaitGroup
	closed  func() error

	// Each kind of work has its own connections, so that a flood of CONNECTs holds
	// up no commit, a large commit no renewal, and the history nothing.
	// A pool of one is also a lock.
	general, commits, claims, renewals, watching, recording *pool

	// lease is zero between two leases. abandoned is one that may still have to be ended.
	lease, abandoned atomic.Int64
	// The turns are guarded by their pools. heardTurn is the last claim whose answer arrived.
	commitTurn, claimTurn, heardTurn int64
	unheard                          atomic.Bool

	look    wait.Signal
	wanted  chan string
	vacated wait.Signal
	waiters waiters
	used    atomic.Int64
}

var _ store.Store = (*Store)(nil)

const generalConnections = 4

// Open brings the schema up to date, checks the key, and begins this node's first lease.
func Open(ctx context.Context, options Options) (*Store, error) {
	db, err := newDatabase(options)
	if err != nil {
		return nil, err
	}
	s := newStore(db, options)
	err = s.general.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return inSchema(ctx, conn, func(tx pgx.Tx, fingerprint string) (err error) {
			if fingerprint != "" {
				s.key, err = loadSharedKey(options.KeyFile, fingerprint)
			} else if s.key, err = seal.LoadOrCreate(options.KeyFile); err == nil {
				err = recordKey(ctx, tx, s.key)
			}
			return err
		})
	})
	if err == nil {
		err = s.measure(ctx)
	}
	if err == nil {
		_, err = s.Renew(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, db.refusal(err)
	}
	s.workers.Go(s.watch)
	s.workers.Go(s.listen)
	return s, nil
}

func newStore(db *database, options Options) *Store {
	host, _ := os.Hostname()
	s := &Store{
		db:  db,
		log: options.Logger,
		// Two processes may have one name, and a restarted node has none of the claims that it had.
		node:    cmp.Or(options.Node, host, "node") + "#" + strings.ToLower(rand.Text()[:6]),
		length:  options.lease(),
		look:    wait.NewSignal(),
		wanted:  make(chan string, maxWanted),
		vacated: wait.NewSignal(),
	}
	s.life, s.endLife = context.WithCancel(context.Background())
	s.general = newPool(s.life, db, generalConnections)
	for _, p := range []**pool{&s.commits, &s.claims, &s.renewals, &s.recording} {
		*p = newPool(s.life, db, 1)
	}
	s.watching = newPool(s.life, db, 1, withoutStandby)
	s.closed = sync.OnceValue(s.closeOnce)
	return s
}

// Key returns the key that all nodes share.
func (s *Store) Key() *seal.Key { return s.key }

// Space reports the size of the tables as of a few seconds ago. PostgreSQL does not tell what is free.
func (s *Store) Space() store.Space { return store.Space{Used: s.used.Load(), Free: -1} }

func (s *Store) measure(ctx context.Context) error {
	return s.watching.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		var used int64
		err := conn.QueryRow(ctx, `SELECT pg_total_relation_size('mqttwall_messages')
			+ pg_total_relation_size('mqttwall_state') + pg_total_relation_size('mqttwall_sessions')`).Scan(&used)
		if err == nil {
			s.used.Store(used)
		}
		return err
	})
}

// Close ends the lease, so that other nodes claim its sessions at once. If the database
// is away, the lease runs out by itself.
func (s *Store) Close() error { return s.closed() }

func (s *Store) closeOnce() error {
	ctx, cancel := context.WithTimeout(s.life, 3*time.Second)
	defer cancel()
	if err := s.Abandon(ctx); err != nil {
		s.log.Warn().Err(err).Msg("cannot end this node's lease; other nodes claim its sessions when it runs out")
	}
	s.endLife()
	s.workers.Wait()
	for _, p := range []*pool{s.general, s.commits, s.claims, s.renewals, s.watching, s.recording} {
		p.close()
	}
	return nil
}
