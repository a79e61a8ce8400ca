package postgres

import (
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// newCluster returns the options of nodes on a new database. Their leases need no renewal.
func newCluster(t testing.TB, server *pgrig.Server) Options {
	return Options{URL: pgtest.Database(t, server), KeyFile: filepath.Join(t.TempDir(), "store.key"), Lease: time.Hour}
}

func join(t testing.TB, options Options) (storetest.Driver, *Store) {
	t.Helper()
	s, err := Open(t.Context(), options)
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return storetest.Driver{T: t, Store: s}, s
}

func connect(t testing.TB, options Options) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), options.URL)
	testbed.Must(t, err)
	return conn
}

func exec(t testing.TB, options Options, sql string) {
	t.Helper()
	conn := connect(t, options)
	defer hangUp(conn)
	testbed.Must(t, errOf(conn.Exec(t.Context(), sql)))
}

func ask[T any](t testing.TB, options Options, sql string) (answer T) {
	t.Helper()
	conn := connect(t, options)
	defer hangUp(conn)
	testbed.Must(t, conn.QueryRow(t.Context(), sql).Scan(&answer))
	return answer
}

// TestStore shares one server among all tests that leave it running.
func TestStore(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		options := newCluster(t, server)
		return func() (store.Store, error) { return Open(t.Context(), options) }
	})
	for name, test := range map[string]func(*testing.T, Options){
		"hand-over":                   handOver,
		"hand-over of a link":         linkIsHandedOver,
		"version rises with a link":   versionRisesWithALink,
		"version and link are atomic": versionAndLinkAreAtomic,
		"waiter gives up":             waiterGivesUp,
		"lease runs out":              leaseRunsOut,
		"a large lease ends in steps": largeLeaseEndsInSteps,
		"renewal":                     renewalMovesTheLeasesEnd,
		"one claim at a time":         oneClaimAtATime,
		"frozen in mid-commit":        frozenInMidCommit,
		"late commit":                 lateCommitChangesNothing,
		"unheard claim":               unheardClaimIsGivenUp,
		"black hole":                  blackHole,
		"first nodes race":            firstNodesRace,
		"refusals":                    refusals,
		"history": func(t *testing.T, options Options) {
			_, s := join(t, options)
			storetest.History(t, s.History())
		},
		"a locked history holds up no login": lockedHistory,
		"churn":                              churnReusesSpace,
		"certificates":                       certificatesActLikeFiles,
		"certificate locks":                  certificateLocks,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newCluster(t, server))
		})
	}
}

func lockedHistory(t *testing.T, options Options) {
	_, s := join(t, options)
	locker := connect(t, options)
	testbed.Must(t, errOf(locker.Exec(t.Context(), `BEGIN; LOCK TABLE mqttwall_history`)))
	var readers sync.WaitGroup
	defer readers.Wait()
	defer hangUp(locker)
	for range 2 * generalConnections {
		readers.Go(func() { _, _ = s.History().ClientIDs(t.Context(), 0) })
	}
	testbed.Eventually(t, "a reader to wait", func() bool {
		return ask[bool](t, options, `SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 'mqttwall_history'::regclass)`)
	})
	if idle := len(s.general.slots); idle != generalConnections {
		t.Errorf("only %d connections are left for logins", idle)
	}
}

func BenchmarkStore(b *testing.B) {
	server := pgtest.Start(b)
	storetest.Benchmark(b, func(b *testing.B) store.Store {
		_, s := join(b, newCluster(b, server))
		return s
	})
}

// BenchmarkChurn passes a million messages through short queues, at most 10,000 a second, and logs the
// tables' size. Autovacuum may start twelve times as often as by default, to keep the run short.
func BenchmarkChurn(b *testing.B) {
	d, s := join(b, newCluster(b, pgtest.Start(b, "autovacuum_naptime=5s")))
	queues := storetest.NewQueues(d, 100, 100)
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	for b.Loop() {
		var sizes []int64
		for step := 1; step <= 1000; step++ {
			<-pace.C
			if testbed.Must(b, queues.Step(10, queues.Len())); step%100 == 0 {
				sizes = append(sizes, s.Space().Used>>20)
			}
		}
		b.Logf("MiB after each 100,000 messages: %v", sizes)
	}
}

func BenchmarkMemory(b *testing.B) {
	server := pgtest.Start(b, "fsync=off")
	storetest.BenchmarkMemory(b, func(b *testing.B) store.Store {
		_, s := join(b, newCluster(b, server))
		return s
	})
}
