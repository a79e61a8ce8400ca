package hold

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// sendReading publishes at QoS 1 under the id 1, and does not wait.
func sendReading(device *testbed.Client) {
	reading := probe.Message("reading", 1, "r")
	reading.ID = 1
	device.Send(&reading)
}

// wantSilence can miss an early answer on a busy machine, but never fails without one.
func wantSilence(t *testing.T, device *testbed.Client) {
	t.Helper()
	if f, err := device.Raw.Await(100*time.Millisecond, probe.Any); !errors.Is(err, probe.ErrTimeout) {
		t.Fatalf("got %v (%v) before the commit", f, err)
	}
}

func wantNoAcknowledgement(t *testing.T, device *testbed.Client) {
	t.Helper()
	if frames := device.ExpectClose(); slices.ContainsFunc(frames, probe.OfType(packet.PUBACK)) {
		t.Fatalf("what was not stored was acknowledged: %v", frames)
	}
}

func (r *rig) waitRouted(n int) {
	r.t.Helper()
	testbed.Eventually(r.t, "the broker to have the messages", func() bool { return len(r.broker.Routed()) >= n })
	if got := r.broker.Routed(); len(got) != n {
		r.t.Fatalf("the broker has %d messages, want %d", len(got), n)
	}
}

// queue gives an absent device a backlog, and returns its payloads.
func (r *rig) queue(clientID string, n int) (payloads []string) {
	r.t.Helper()
	before := len(r.broker.Received(packet.PUBACK))
	for i := range n {
		payloads = append(payloads, strconv.Itoa(i))
		r.broker.Inject(probe.Message(clientID, 1, payloads[i]))
	}
	testbed.Eventually(r.t, "the link's acknowledgements", func() bool { return len(r.broker.Received(packet.PUBACK)) == before+n })
	return payloads
}

func TestNothingLeavesBeforeItsCommit(t *testing.T) {
	r := startRig(t)
	up, down := r.device("up"), r.device("down")
	commit := r.store.stall(t, afterCommit)
	sendReading(up)
	commit.wait()
	r.broker.Inject(probe.Message("down", 1, "order"))
	wantSilence(t, up)
	wantSilence(t, down)
	if early := r.broker.Received(packet.PUBLISH, packet.PUBACK); len(early) > 0 {
		t.Fatalf("the broker got %v before the commit", early[0])
	}
	commit.resume()
	up.Expect(packet.PUBACK)
	down.Receive("order")
	r.waitRouted(2)
}

func TestAFailingCommitIsRepeated(t *testing.T) {
	t.Parallel()
	for name, point := range map[string]call{"not applied": beforeCommit, "applied": afterCommit} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			device := r.device("d")
			failures := r.store.fail(point)
			sendReading(device)
			testbed.Eventually(t, "a second attempt", func() bool { return failures.Load() > 1 })
			if err := r.Err(); !errors.Is(err, errInjected) {
				t.Errorf("readiness says %v", err)
			}
			wantSilence(t, device)
			r.store.on(point, nil)
			device.Expect(packet.PUBACK)
			r.waitRouted(1)
			testbed.Must(t, r.Err())
		})
	}
}

func TestAFullStoreHoldsUpOnlyWhatNeedsRoom(t *testing.T) {
	r := startRig(t)
	r.device("away").Raw.Disconnect()
	backlog, writer := r.queue("away", 40), r.device("writer")
	r.store.on(beforeCommit, func(_ context.Context, writes []store.Write) error {
		for _, w := range writes {
			if slices.ContainsFunc(w.Changes, func(c store.Change) bool { return c.Table != store.State && c.Value != nil }) {
				return store.ErrFull
			}
		}
		return nil
	})
	sendReading(writer)
	r.waitOutput(`"store.full"`)
	r.waitLink("writer", false)
	r.wantAnswer(probe.Persistent(packet.V5, "new"), packet.ServerUnavailable)
	r.resume("away").Receive(backlog...)
	wantSilence(t, writer)

	r.store.on(beforeCommit, nil)
	writer.Expect(packet.PUBACK)
	r.waitRouted(len(backlog) + 1)
	r.waitOutput(`"store.room"`)
	r.waitLink("away", true)
}

func TestAFencedCommitAcknowledgesNothing(t *testing.T) {
	r := startRig(t)
	device := r.device("d")
	old, commit := r.lookup("d"), r.store.stall(t, beforeCommit)
	sendReading(device)
	commit.wait()
	testbed.Must(t, r.store.Store.Unclaim(t.Context(), []store.Claim{old.claim.Claim}))
	commit.resume()
	wantNoAcknowledgement(t, device)
	r.waitNewActor(old)
	r.resume("d").Publish("reading", 1, "again")
	r.waitRouted(1)
}

func TestABacklogWaitsForAStoreThatCannotBeRead(t *testing.T) {
	r := startRig(t)
	r.device("d").Raw.Disconnect()
	backlog := r.queue("d", 40)
	failures := r.store.fail(beforeRead)
	device := r.resume("d")
	testbed.Eventually(t, "a second attempt", func() bool { return failures.Load() > 1 })
	r.store.on(beforeRead, nil)
	device.Receive(backlog...)
}

func TestStopDoesNotWaitForAStalledStore(t *testing.T) {
	r := startRig(t)
	device, commit := r.device("d"), r.store.stall(t, beforeCommit)
	sendReading(device)
	commit.wait()
	r.stop()
	wantNoAcknowledgement(t, device)
	r.waitLink("d", false)
}

func TestALargeCommitGetsMoreTime(t *testing.T) {
	r := startRig(t)
	device := r.device("d")
	var allowed atomic.Int64
	r.store.on(beforeCommit, func(ctx context.Context, _ []store.Write) error {
		deadline, _ := ctx.Deadline()
		allowed.Store(max(allowed.Load(), int64(time.Until(deadline))))
		return nil
	})
	device.Publish("picture", 1, strings.Repeat("x", 4*cluster.SlowestStore))
	if got := time.Duration(allowed.Load()); got <= cluster.StoreTimeout {
		t.Errorf("the commit had %v", got)
	}
}
