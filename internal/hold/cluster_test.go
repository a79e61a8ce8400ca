package hold

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// startShared gives the node a lease that no test outlasts.
func startShared(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.store.lease = time.Hour
	r.start()
	return r
}

func (r *rig) acquire(clientID string) (*actor, error) {
	return r.host.node.Acquire(r.t.Context(), clientID, r.host.builder(nil))
}

// lapse ends the term unseen, as a freeze does.
func (r *rig) lapse() { r.host.node.Lease.Term().Extend(wire.Now().Add(-time.Hour), time.Hour) }

func TestALapsedLeaseAcknowledgesNothingAndAllResumes(t *testing.T) {
	r := startShared(t)
	device, idle := r.device("d"), r.device("idle")
	r.store.fail(beforeRenew)
	commit := r.store.stall(t, afterCommit)
	sendReading(device)
	commit.wait()
	r.lapse()
	commit.resume()
	wantNoAcknowledgement(t, device)
	idle.ExpectClose()
	r.waitLink("idle", false)
	r.waitOutput("node.lease_lost")
	if err := r.Err(); !errors.Is(err, store.ErrLeaseLost) {
		t.Errorf("readiness says %v", err)
	}
	r.wantAnswer(probe.Persistent(packet.V5, "d"), packet.ServerUnavailable)
	r.wantAnswer(probe.Clean(packet.V5, "relayed"), packet.UseAnotherServer)

	r.store.on(beforeRenew, nil)
	r.waitLink("idle", true)
	r.waitRouted(1)
	r.resume("d").Ping()
	testbed.Must(t, r.Err())
}

func TestTheEndOfATermEndsItsCalls(t *testing.T) {
	r := startShared(t)
	r.device("d").Raw.Disconnect()
	var stuck atomic.Bool
	r.store.on(beforeCommit, func(ctx context.Context, _ []store.Write) error {
		if stuck.Swap(true) {
			return nil
		}
		if <-ctx.Done(); !errors.Is(ctx.Err(), context.Canceled) {
			t.Error("the commit of a lost lease held up those of the next")
		}
		return ctx.Err()
	})
	r.broker.Inject(probe.Message("d", 1, "order"))
	testbed.Eventually(t, "the commit", stuck.Load)
	old := r.lookup("d")
	if r.lapse(); r.host.node.Lease.Valid() {
		t.Fatal("the lease outlasts its term")
	}
	r.waitNewActor(old)
	r.resume("d").Receive("order")
}

func TestALeaseThatRanOutDuringTheStartIsBegunAgain(t *testing.T) {
	r := newRig(t)
	r.store.lease = time.Hour
	r.store.on(beforeRenew, func(context.Context, []store.Write) error {
		r.store.on(beforeRenew, nil)
		return store.ErrLeaseLost
	})
	r.start()
	r.device("d").Ping()
}

// The node that asked has gone, so this one claims the session again, and does
// so before it has heard that its unclaim went through.
func TestASessionThatComesStraightBackRunsAgain(t *testing.T) {
	r := startShared(t)
	device := r.device("d")
	old, unclaim, orphans := r.lookup("d"), r.store.stall(t, afterUnclaim), r.store.stall(t, afterOrphans)
	r.store.wanted <- "d"
	if goodbye := device.Expect(packet.DISCONNECT); goodbye.Disconnect.Code != packet.SessionTakenOver {
		t.Errorf("the device was told %v", goodbye.Disconnect.Code)
	}
	unclaim.wait()
	orphans.wait()
	orphans.resume()
	time.AfterFunc(100*time.Millisecond, unclaim.resume) // either order must work
	r.waitNewActor(old)
	r.waitLink("d", true)
}

// The look for orphans and a CONNECT are given the same claim, and the CONNECT ends the session first.
func TestASlowClaimDoesNotReviveAnEndedSession(t *testing.T) {
	r := startShared(t)
	r.device("d").Raw.Disconnect()
	old, orphans := r.lookup("d"), r.store.stall(t, afterOrphans)
	r.store.wanted <- "d"
	orphans.wait()
	<-old.claim.Done()
	r.wantAnswer(probe.Clean(packet.V5, "d"), packet.UseAnotherServer)
	testbed.Eventually(t, "the session's end", func() bool { return r.lookup("d") == nil })
	connects := len(r.broker.Received(packet.CONNECT))
	orphans.resume()
	// One look follows another, so the slow one is over when the next has found something.
	next, other := r.store.stall(t, afterOrphans), storetest.Driver{T: t, Store: r.store.Store}.Acquire("other")
	testbed.Must(t, r.store.Store.Unclaim(t.Context(), []store.Claim{other.Claim}))
	next.wait()
	if r.lookup("d") != nil || len(r.broker.Received(packet.CONNECT)) > connects {
		t.Error("the ended session runs again")
	}
}

func TestAStoreThatDoesNotAnswerRefusesOnlyHeldClients(t *testing.T) {
	r := startShared(t)
	r.store.fail(beforePeek)
	r.wantAnswer(probe.Persistent(packet.V5, "held"), packet.ServerUnavailable)
	r.waitOutput("session.no_store")
	r.wantAnswer(probe.Clean(packet.V5, "relayed"), packet.UseAnotherServer)
}

func TestAPanicEndsOneSessionWhichStartsAgain(t *testing.T) {
	r := startRig(t)
	r.device("d").Raw.Disconnect()
	backlog, bystander := r.queue("d", 3), r.device("bystander")
	device, old := r.resume("d"), r.lookup("d")
	old.do(func(time.Time) { panic("injected panic") })
	device.ExpectClose()
	r.waitOutput("injected panic")
	bystander.Publish("reading", 1, "r")
	r.resume("d").Receive(backlog...)
}

func TestAPanicAtRestartIsContained(t *testing.T) {
	r := newRig(t)
	var armed atomic.Bool
	r.options.Distrusted = func(rules.Client) bool {
		if armed.Swap(false) {
			panic("injected panic")
		}
		return false
	}
	r.start()
	r.device("d").Raw.Disconnect()
	armed.Store(true)
	r.store.wanted <- "d"
	r.waitOutput("injected panic")
	r.resume("d").Ping()
}

func (r *rig) storeDamaged(clientID string) {
	claim := storetest.Driver{T: r.t, Store: r.store.Store}.Acquire(clientID).Claim
	_, err := r.store.Commit(r.t.Context(), []store.Write{{Claim: claim, Changes: []store.Change{storetest.Put(store.State, 0, "junk")}}})
	testbed.Must(r.t, errors.Join(err, r.store.Unclaim(r.t.Context(), []store.Claim{claim})))
}

func TestADamagedSessionIsSetAsideInACluster(t *testing.T) {
	r := newRig(t)
	r.store.lease = time.Hour
	r.storeDamaged("broken")
	r.start()
	r.waitOutput("session.damaged")
	r.device("sound").Ping()
	r.wantAnswer(probe.Persistent(packet.V5, "broken"), packet.ServerUnavailable)
	r.wantAnswer(probe.Clean(packet.V5, "broken"), packet.ServerUnavailable)

	unclaim := r.store.stall(t, afterUnclaim)
	r.store.wanted <- "broken"
	unclaim.wait()
	unclaim.resume()

	testbed.Eventually(t, "the purge", func() bool {
		_, err := r.acquire("broken")
		damage, damaged := errors.AsType[cluster.DamagedError](err)
		return damaged && r.host.node.Damaged.Purge(t.Context(), "broken", damage) == nil
	})
	r.device("broken").Ping()
}

func TestASessionAcquiredForAClientThatHasLeftStillRuns(t *testing.T) {
	r := startShared(t)
	a, err := r.acquire("d")
	testbed.Must(t, err)
	a.turn <- struct{}{}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	client := &Client{Peer: r.options.Gate.NewLink(rules.Client{}), Connect: new(packet.Connect)}
	arrival, _ := r.arrivalOf(client)
	a.awaitDecision(gone, client, arrival)
	testbed.Eventually(t, "the empty session's removal", func() bool {
		_, err := r.store.Peek(t.Context(), "d")
		return errors.Is(err, store.ErrNotFound)
	})
}

// Otherwise anyone could make that node hand over the moment that it has admitted the owner.
func TestNoSessionIsAskedForWhileItsFirstConnectIsUndecided(t *testing.T) {
	r := startShared(t)
	elsewhere := storetest.Driver{T: t, Store: r.store.Store}.Acquire("d")
	var peeks atomic.Int32
	r.store.on(beforePeek, func(context.Context, []store.Write) error { peeks.Add(1); return nil })
	device, connect := testbed.Dial(t, r.addr), probe.Persistent(packet.V311, "d")
	testbed.Must(t, device.Raw.SendRaw(connect.Append(nil)))
	testbed.Eventually(t, "a second look", func() bool { return peeks.Load() > 1 })
	if r.lookup("d") != nil {
		t.Fatal("the session was taken")
	}
	_, err := r.store.Commit(t.Context(), []store.Write{{Claim: elsewhere.Claim, Remove: true}})
	testbed.Must(t, err)
	if connack := device.Expect(packet.CONNACK).Connack; connack.Code != packet.Success {
		t.Errorf("the CONNACK has %v", connack.Code)
	}
}

func TestAStoppingNodeClosesLinksAsFastAsOthersTakeThem(t *testing.T) {
	r := startShared(t)
	const sessions = 2*cluster.MinWave + 5
	for i := range sessions {
		r.device(strconv.Itoa(i)).Raw.Disconnect()
	}
	var running []int
	r.store.on(beforePeek, func(ctx context.Context, _ []store.Write) error {
		running = append(running, len(r.host.node.Sessions.All()))
		if len(running) == 1 {
			return nil // no node has come yet
		}
		_, err := r.store.Store.AcquireUnclaimed(ctx, sessions)
		return err
	})
	r.host.node.Sessions.Close()
	r.host.node.HandOverInWaves(t.Context(), r.host.node.Sessions.All(), testbed.Patience)
	if want := []int{cluster.MinWave + 5, cluster.MinWave + 5, 5}; !slices.Equal(running, want) {
		t.Errorf("%v sessions ran at each look for a taker, want %v", running, want)
	}
}
