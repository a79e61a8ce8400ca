package postgres

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// own gives a node sessions with the client ids 1 to n.
func own(t testing.TB, options Options, s *Store, n int) {
	t.Helper()
	exec(t, options, fmt.Sprintf(`INSERT INTO mqttwall_sessions (client_id, epoch, owner, claimed_in)
		SELECT convert_to(i::text, 'UTF8'), 1, %d, 0 FROM generate_series(1, %d) i`, s.lease.Load(), n))
}

// claimAll claims n sessions, as a node does.
func claimAll(t testing.TB, s *Store, n int) {
	t.Helper()
	for n > 0 {
		select {
		case <-s.Vacated():
		case <-time.After(testbed.Patience):
			t.Fatalf("%d sessions did not become vacant", n)
		}
		batch, err := s.AcquireUnclaimed(t.Context(), 256)
		testbed.Must(t, err)
		n -= len(batch)
	}
}

// No call may take a time that grows with a node's sessions: past its deadline it would never succeed.
func largeLeaseEndsInSteps(t *testing.T, options Options) {
	const sessions = 3500
	old, oldStore := join(t, options)
	own(t, options, oldStore, sessions)
	last := old.Peek(fmt.Sprint(sessions))
	oldStore.endLife() // so that nothing takes a further step
	oldStore.workers.Wait()
	exec(t, options, fmt.Sprintf(`CALL mqttwall_abandon(%d)`, oldStore.lease.Load()))
	if freed := ask[int](t, options, `SELECT count(*) FROM mqttwall_sessions WHERE owner IS NULL`); freed == 0 || freed > sessions/2 {
		t.Fatalf("the end of the lease freed %d sessions at once", freed)
	}

	// A device does not wait for its session's turn.
	db, err := newDatabase(options)
	testbed.Must(t, err)
	quiet := newStore(db, options)
	defer quiet.Close()
	testbed.Must(t, errOf(quiet.Renew(t.Context())))
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	got, err := quiet.Acquire(ctx, last.ClientID)
	if want := (store.Claim{Session: last.Session, Epoch: last.Epoch + 1}); err != nil || got.Claim != want {
		t.Fatalf("got %+v and %v, want %+v", got.Claim, err, want)
	}

	_, next := join(t, options)
	claimAll(t, next, sessions-1)
	testbed.Eventually(t, "the lease to be forgotten", func() bool { return ask[int](t, options, `SELECT count(*) FROM mqttwall_ended`) == 0 })
}

// BenchmarkClaims times how fast one node claims a third of a million sessions from a dead one.
func BenchmarkClaims(b *testing.B) {
	const sessions = 333_000
	server := pgtest.Start(b)
	for b.Loop() {
		b.StopTimer()
		options := newCluster(b, server)
		_, old := join(b, options)
		_, next := join(b, options)
		own(b, options, old, sessions)
		b.StartTimer()
		expire(b, options, old)
		claimAll(b, next, sessions)
	}
	b.ReportMetric(float64(b.N*sessions)/b.Elapsed().Seconds(), "sessions/s")
}
