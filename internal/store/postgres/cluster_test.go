package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

type acquisition struct {
	session store.Session
	err     error
}

// acquireLater starts an Acquire that has to wait.
func acquireLater(ctx context.Context, s *Store, clientID string) <-chan acquisition {
	done := make(chan acquisition, 1)
	go func() {
		session, err := s.Acquire(ctx, clientID)
		done <- acquisition{session, err}
	}()
	return done
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(testbed.Patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// expire lets a node's lease run out now.
func expire(t testing.TB, options Options, s *Store) {
	t.Helper()
	exec(t, options, fmt.Sprintf(`UPDATE mqttwall_leases SET expires = clock_timestamp() WHERE id = %d`, s.lease.Load()))
}

func handOver(t *testing.T, options Options) {
	old, oldStore := join(t, options)
	next, nextStore := join(t, options)
	bystander, _ := join(t, options)
	held := old.Acquire("device")
	if node := next.Peek("device").Node; node != oldStore.Node() || node == nextStore.Node() {
		t.Fatalf("%s sees the session with %q", nextStore.Node(), node)
	}
	next.WantFenced(held.Claim)

	waiting := acquireLater(t.Context(), nextStore, "device")
	for range 2 {
		if id := receive(t, oldStore.Wanted()); id != "device" {
			t.Fatalf("wanted %q", id)
		}
	}
	old.Write(held.Claim, storetest.Put(store.State, 1, "last word"))
	old.Unclaim(held.Claim)
	if taken := append(bystander.AcquireUnclaimed(9), old.AcquireUnclaimed(9)...); len(taken) > 0 {
		t.Fatalf("a session that is waited for went to %v", taken)
	}
	got := receive(t, waiting)
	testbed.Must(t, got.err)
	next.WantEntries(got.session.State, storetest.Row(1, "last word"))
	old.WantFenced(held.Claim)
	old.WantFenced(got.session.Claim)
	next.Write(got.session.Claim, storetest.Put(store.State, 1, "mine"))
}

func waiterGivesUp(t *testing.T, options Options) {
	old, oldStore := join(t, options)
	_, nextStore := join(t, options)
	held := old.Acquire("device")
	ctx, cancel := context.WithCancel(t.Context())
	waiting := acquireLater(ctx, nextStore, "device")
	receive(t, oldStore.Wanted())
	cancel()
	if got := receive(t, waiting); !errors.Is(got.err, context.Canceled) {
		t.Fatalf("got %+v", got)
	}
	old.Unclaim(held.Claim)
	old.AwaitVacated()
	testbed.Eventually(t, "the session to be free", func() bool { return len(old.AcquireUnclaimed(1)) == 1 })
}

func leaseRunsOut(t *testing.T, options Options) {
	old, oldStore := join(t, options)
	next, nextStore := join(t, options)
	asked, left := old.Acquire("asked for"), old.Acquire("left")
	waiting := acquireLater(t.Context(), nextStore, "asked for")
	receive(t, oldStore.Wanted())
	expire(t, options, oldStore)

	old.WantFenced(left.Claim)
	if node := next.Peek("left").Node; node != "" {
		t.Errorf("the session is with %q", node)
	}
	if got := receive(t, waiting); got.err != nil || got.session.Epoch <= asked.Epoch {
		t.Fatalf("got %+v", got)
	}
	next.AwaitVacated()
	if taken := next.AcquireUnclaimed(9); len(taken) != 1 || taken[0].Session != left.Session {
		t.Fatalf("took %v", taken)
	}

	_, acquireErr := oldStore.Acquire(t.Context(), "new")
	_, renewErr := oldStore.Renew(t.Context())
	if !errors.Is(acquireErr, store.ErrLeaseLost) || !errors.Is(renewErr, store.ErrLeaseLost) {
		t.Fatalf("Acquire: %v; Renew: %v", acquireErr, renewErr)
	}
	if length, err := oldStore.Renew(t.Context()); err != nil || length != options.Lease {
		t.Fatalf("a new lease of %s: %v", length, err)
	}
	old.WantFenced(left.Claim)
	old.Write(old.Acquire("new").Claim)
}

func renewalMovesTheLeasesEnd(t *testing.T, options Options) {
	_, s := join(t, options)
	exec(t, options, `UPDATE mqttwall_leases SET expires = clock_timestamp() + '5 minutes'`)
	_, err := s.Renew(t.Context())
	testbed.Must(t, err)
	if left := ask[time.Duration](t, options, `SELECT expires - clock_timestamp() FROM mqttwall_leases`); left > time.Hour || left < 50*time.Minute {
		t.Errorf("%s of an hour's lease are left", left)
	}
}

// Nodes fight over one counter. Two writers at once would lose an increment.
func oneClaimAtATime(t *testing.T, options Options) {
	const nodes, turns = 3, 8
	var group sync.WaitGroup
	for range nodes {
		_, s := join(t, options)
		group.Go(func() {
			for turn := range turns {
				if err := increment(t.Context(), s, turn%3 == 0); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	d, _ := join(t, options)
	d.WantEntries(d.Peek("counter").State, storetest.Row(0, strconv.Itoa(nodes*turns)))
}

func increment(ctx context.Context, s *Store, abandon bool) error {
	session, err := s.Acquire(ctx, "counter")
	if err != nil {
		return err
	}
	count := 0
	if len(session.State) > 0 {
		count, _ = strconv.Atoi(string(session.State[0].Value))
	}
	_, err = s.Commit(ctx, []store.Write{{Claim: session.Claim, Changes: []store.Change{storetest.Put(store.State, 0, strconv.Itoa(count+1))}}})
	if !abandon {
		return errors.Join(err, s.Unclaim(ctx, []store.Claim{session.Claim}))
	}
	abandonErr := s.Abandon(ctx)
	_, renewErr := s.Renew(ctx)
	return errors.Join(err, abandonErr, renewErr)
}
