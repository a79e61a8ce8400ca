package postgres

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// sample is how many commits a figure is taken from.
const sample = 500

// subject is a node on a server of its own, with four sessions.
type subject struct {
	pair
	store  *Store
	queues *storetest.Queues
}

func newSubject(b *testing.B, server *pgrig.Server) subject {
	options := newCluster(b, server)
	d, s := join(b, options)
	return subject{pair{primary: server, Options: options}, s, storetest.NewQueues(d, 4, 64)}
}

// BenchmarkOldSnapshot reports how many times more CPU a commit costs the server under an old snapshot
// than it costs a second server without one.
func BenchmarkOldSnapshot(b *testing.B) {
	for _, holder := range []struct {
		name string
		hold func(*testing.B, subject) (release func())
	}{
		{"none", func(*testing.B, subject) func() { return func() {} }},
		{"transaction", func(b *testing.B, s subject) func() { return openTransaction(b, s.Options) }},
		{"standby", queryStandby},
		{"backup", stallBackup},
	} {
		b.Run(holder.name, func(b *testing.B) {
			held, free := newSubject(b, pgtest.Start(b, "fsync=off")), newSubject(b, pgtest.Start(b, "fsync=off"))
			for b.Loop() {
				release, done := holder.hold(b, held), 0
				for _, commits := range []int{1000, 5000, 10_000, 20_000} {
					held.commit(b, commits-done-sample)
					b.ReportMetric(slowdown(b, held, free), fmt.Sprintf("x-at-%d", commits))
					done = commits
				}
				release()
				held.commit(b, 2*sample)
				b.ReportMetric(slowdown(b, held, free), "x-released")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// cpu returns how long the server's process for commits has run.
func (s subject) cpu(b *testing.B) (ran time.Duration) {
	testbed.Must(b, s.store.commits.do(b.Context(), func(_ context.Context, conn *pgx.Conn) error {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", conn.PgConn().PID()))
		if err == nil {
			_, err = fmt.Sscan(string(stat), &ran)
		}
		return err
	}))
	return ran
}

func (s subject) commit(b *testing.B, times int) {
	for range times {
		testbed.Must(b, s.queues.Step(1, s.queues.Len()))
	}
}

// slowdown has the two commit in turn, so that other load on the machine touches both alike.
func slowdown(b *testing.B, held, free subject) float64 {
	heldBefore, freeBefore := held.cpu(b), free.cpu(b)
	for range sample / 10 {
		held.commit(b, 10)
		free.commit(b, 10)
	}
	return float64(held.cpu(b)-heldBefore) / float64(free.cpu(b)-freeBefore)
}

// openTransaction does as pg_dump does.
func openTransaction(b *testing.B, options Options) (release func()) {
	conn := connect(b, options)
	testbed.Must(b, errOf(conn.Exec(b.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT 1`)))
	return func() {
		defer hangUp(conn)
		testbed.Must(b, errOf(conn.Exec(b.Context(), `ROLLBACK`))) // fails if the snapshot was taken away
	}
}

// queryStandby uses an asynchronous standby, so that no commit waits for it.
func queryStandby(b *testing.B, s subject) (release func()) {
	standby := pgtest.Standby(b, s.primary, s.primary.Addr(), "hot_standby_feedback=on", "wal_receiver_status_interval=1s")
	testbed.Eventually(b, "the standby's first feedback", func() bool {
		return ask[bool](b, s.Options, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'postgres' AND datname IS NULL AND backend_xmin IS NOT NULL)`)
	})
	return openTransaction(b, s.at(standby.Addr()))
}

// stallBackup is a backup whose reader has stopped. It has more to send than the sockets take.
func stallBackup(b *testing.B, s subject) (release func()) {
	exec(b, s.Options, `INSERT INTO mqttwall_notes SELECT int4send(i), convert_to(repeat('x', 1000000), 'UTF8') FROM generate_series(1, 64) i`)
	ctx, cancel := context.WithCancel(b.Context())
	stalled := wait.NewSignal()
	go func() {
		_ = s.store.Dump(ctx, func(archive.Record) error {
			stalled.Send()
			<-ctx.Done()
			return ctx.Err()
		})
	}()
	<-stalled
	return cancel
}
