package echo

import (
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

var start = time.UnixMilli(1_000_000)

func TestADigestCoversWhatTheBrokerPassesOn(t *testing.T) {
	t.Parallel()
	digest := func(v packet.Version, topic, payload string, properties packet.Properties) Digest {
		return DigestOf(&packet.Publish{Topic: []byte(topic), Payload: []byte(payload), Properties: properties}, v)
	}
	var none packet.Properties
	typed := none.WithBytes(packet.ContentType, []byte("text/plain"))
	user := none.WithUser([]byte("k"), []byte("v"))
	for name, row := range map[string]struct {
		a, b  Digest
		equal bool
	}{
		"where the topic ends": {digest(packet.V5, "ab", "c", none), digest(packet.V5, "a", "bc", none), false},
		"a property on 5.0":    {digest(packet.V5, "t", "p", typed), digest(packet.V5, "t", "p", none), false},
		"a property on 3.1.1":  {digest(packet.V311, "t", "p", typed), digest(packet.V311, "t", "p", none), true},
		"their order": {
			digest(packet.V5, "t", "p", typed.WithUser([]byte("k"), []byte("v"))),
			digest(packet.V5, "t", "p", user.WithBytes(packet.ContentType, []byte("text/plain"))), true,
		},
		"what the broker changes": {
			digest(packet.V5, "t", "p", none.WithUint(packet.MessageExpiryInterval, 9)),
			digest(packet.V5, "t", "p", none.WithUint(packet.SubscriptionIdentifier, 1)), true,
		},
	} {
		if (row.a == row.b) != row.equal {
			t.Errorf("%s: the digests are %x and %x", name, row.a, row.b)
		}
	}
}

func TestEachMessageSentWithholdsOneEcho(t *testing.T) {
	t.Parallel()
	var a Awaited
	for _, digest := range []Digest{1, 2, 1, 3} {
		a.Add(digest, 0, 2, start)
	}
	for i, step := range []struct {
		digest  Digest
		awaited bool
	}{{2, true}, {2, false}, {1, true}, {3, true}, {1, true}, {1, false}} {
		if a.Take(step.digest, 0) != step.awaited {
			t.Fatalf("step %d: want awaited to be %t", i, step.awaited)
		}
	}
	if a.Memory() != 0 || !a.Deadline().IsZero() {
		t.Errorf("with nothing awaited, it has %d bytes and the deadline %v", a.Memory(), a.Deadline())
	}
}

func TestAnEchoIsAwaitedForABoundedTime(t *testing.T) {
	t.Parallel()
	var a Awaited
	a.Add(1, 0, 2, start)
	a.Add(2, 0, 2, start.Add(time.Millisecond))
	if a.Expire(a.Deadline()); a.Has(1) || !a.Has(2) || a.Deadline().Sub(start) != Patience+time.Millisecond {
		t.Fatalf("at the first deadline %d are left, until %v", a.Len(), a.Deadline())
	}
	for !a.Full() {
		a.Add(3, 0, 2, start.Add(time.Second))
	}
	if a.Len() != MaxAwaited || a.Deadline().Sub(start) != patienceWhenFull+time.Millisecond {
		t.Fatalf("it is full at %d, until %v", a.Len(), a.Deadline())
	}
	if a.Expire(a.Deadline()); a.Full() || a.Has(2) || !a.Has(3) {
		t.Errorf("%d are left, want all but the oldest", a.Len())
	}
}

func TestOnlyEchoesThatTheBrokerHasQueuedOutliveABreak(t *testing.T) {
	t.Parallel()
	for _, sessionPresent := range []bool{false, true} {
		var a Awaited
		a.Add(0, 0, 2, start)
		a.Add(1, 1, 2, start)
		back := start.Add(time.Hour)
		a.Reconnected(sessionPresent, back)
		if a.Expire(back); a.Has(0) || a.Has(1) != sessionPresent {
			t.Errorf("Session Present %t: QoS 0 is awaited: %t, QoS 1: %t", sessionPresent, a.Has(0), a.Has(1))
		}
	}
}
