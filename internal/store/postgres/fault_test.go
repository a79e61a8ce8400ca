package postgres

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// tripConn lets a test intercept the next write that holds a marker.
type tripConn struct {
	net.Conn
	marker string
	trip   func(conn net.Conn, message []byte) error
	once   *sync.Once
	kept   atomic.Bool
}

func (c *tripConn) Write(message []byte) (n int, err error) {
	if strings.Contains(string(message), c.marker) {
		c.once.Do(func() {
			c.kept.Store(true)
			err = c.trip(c.Conn, message)
		})
	}
	if c.kept.Load() {
		return len(message), err
	}
	return c.Conn.Write(message)
}

// Close leaves a tripped connection open, as a broken network does.
func (c *tripConn) Close() error {
	if c.kept.Load() {
		return c.SetReadDeadline(time.Now())
	}
	return c.Conn.Close()
}

// tripOn makes a pool's next connections tripConns.
func tripOn(t *testing.T, p *pool, marker string, trip func(conn net.Conn, message []byte) error) {
	s := <-p.slots
	s.drop()
	config, once := p.db.hosts.config.Copy(), &sync.Once{}
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&net.Dialer{}).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(t.Context(), func() { conn.Close() })
		return &tripConn{Conn: conn, marker: marker, trip: trip, once: once}, nil
	}
	p.db = &database{hosts: hosts{config: config, addrs: p.db.hosts.addrs}, settings: p.db.settings}
	p.slots <- s
}

func stateWrite(claim store.Claim, value string) []store.Write {
	return []store.Write{{Claim: claim, Changes: []store.Change{storetest.Put(store.State, 1, value)}}}
}

var errTripped = errors.New("tripped")

// The node freezes when the server has all of a commit but the message that ends its transaction.
func frozenInMidCommit(t *testing.T, options Options) {
	frozen, frozenStore := join(t, options)
	next, nextStore := join(t, options)
	claim := frozen.Acquire("device").Claim
	tripOn(t, frozenStore.commits, "half sent", func(conn net.Conn, message []byte) error {
		const syncSize = 5
		_, err := conn.Write(message[:len(message)-syncSize])
		return err
	})
	go func() { _, _ = frozenStore.Commit(t.Context(), stateWrite(claim, "half sent")) }()
	testbed.Eventually(t, "the commit to run", func() bool { return len(next.Peek("device").State) == 1 })
	expire(t, options, frozenStore)
	testbed.Must(t, receive(t, acquireLater(t.Context(), nextStore, "device")).err)
}

func lateCommitChangesNothing(t *testing.T, options Options) {
	d, s := join(t, options)
	claim := d.Acquire("device").Claim
	var deliver func()
	tripOn(t, s.commits, "held up", func(conn net.Conn, message []byte) error {
		late := append([]byte{}, message...)
		deliver = func() {
			_, err := conn.Write(late)
			testbed.Must(t, err)
		}
		return errTripped
	})
	if _, err := s.Commit(t.Context(), stateWrite(claim, "held up")); !errors.Is(err, errTripped) {
		t.Fatalf("got %v", err)
	}
	d.Commit(stateWrite(claim, "newer")...)
	since := ask[string](t, options, `SELECT clock_timestamp()::text`)
	deliver()
	testbed.Eventually(t, "the late commit to end", func() bool {
		return ask[bool](t, options, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
			AND query LIKE 'CALL mqttwall_commit%' AND state = 'idle' AND query_start > '`+since+`')`)
	})
	d.WantEntries(d.Peek("device").State, storetest.Row(1, "newer"))
}

func unheardClaimIsGivenUp(t *testing.T, options Options) {
	d, s := join(t, options)
	other, _ := join(t, options)
	kept := d.Acquire("kept")
	tripOn(t, s.claims, "unheard", func(conn net.Conn, message []byte) error {
		_, err := conn.Write(message)
		testbed.Eventually(t, "the claim", func() bool {
			return ask[bool](t, options, `SELECT count(owner) = 2 FROM mqttwall_sessions`)
		})
		return errors.Join(err, errTripped)
	})
	if _, err := s.Acquire(t.Context(), "unheard"); !errors.Is(err, errTripped) {
		t.Fatalf("got %v", err)
	}
	other.AwaitVacated()
	if taken := other.AcquireUnclaimed(9); len(taken) != 1 || taken[0].ClientID != "unheard" {
		t.Fatalf("took %v", taken)
	}
	d.Write(kept.Claim)
}

func blackHole(t *testing.T, options Options) {
	direct, _ := join(t, options)
	config, err := pgx.ParseConfig(options.URL)
	testbed.Must(t, err)
	addr := (&net.TCPAddr{IP: net.ParseIP(config.Host), Port: int(config.Port)}).String()
	network := testbed.Forward(t, addr)
	options.URL = strings.Replace(options.URL, addr, network.Addr(), 1)
	d, s := join(t, options)
	claim := d.Acquire("device").Claim
	d.Commit(stateWrite(claim, "before")...)

	network.Freeze()
	for name, call := range map[string]func(context.Context) error{
		"Commit":  func(ctx context.Context) error { return errOf(s.Commit(ctx, stateWrite(claim, "during"))) },
		"Peek":    func(ctx context.Context) error { return errOf(s.Peek(ctx, "device")) },
		"Renew":   func(ctx context.Context) error { return errOf(s.Renew(ctx)) },
		"Acquire": func(ctx context.Context) error { return errOf(s.Acquire(ctx, "other")) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		done := make(chan error, 1)
		go func() { done <- call(ctx) }()
		if err := receive(t, done); err == nil || errors.Is(err, store.ErrLeaseLost) || errors.Is(err, store.ErrNotFound) {
			t.Errorf("%s: %v", name, err)
		}
		cancel()
	}
	network.Restore()
	testbed.Must(t, errOf(s.Renew(t.Context())))
	d.Commit(stateWrite(claim, "after")...)
	d.WantEntries(direct.Peek("device").State, storetest.Row(1, "after"))
}

func errOf[T any](_ T, err error) error { return err }

// The server's own default would lose the commit, which has no time to reach the disk.
func TestDatabaseCrash(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off", "synchronous_commit=off", "wal_writer_delay=10s")
	options := newCluster(t, server)
	d, s := join(t, options)
	_, other := join(t, options)
	claim := d.Acquire("device").Claim
	d.Commit(stateWrite(claim, "acknowledged")...)
	testbed.Must(t, server.Crash())

	if _, err := s.Commit(t.Context(), stateWrite(claim, "refused")); err == nil {
		t.Fatal("a commit succeeded without a database")
	}
	testbed.Must(t, server.Start())
	d.WantEntries(d.Peek("device").State, storetest.Row(1, "acknowledged"))
	testbed.Must(t, errOf(s.Renew(t.Context())))
	d.Write(claim, storetest.Put(store.State, 1, "resumed"))

	waiting := acquireLater(t.Context(), other, "device")
	receive(t, s.Wanted())
	d.Unclaim(claim)
	testbed.Must(t, receive(t, waiting).err)
	testbed.Eventually(t, "both nodes to listen again", func() bool {
		return ask[int](t, options, `SELECT count(*) FROM pg_stat_activity WHERE query = 'LISTEN mqttwall'`) == 2
	})
}
