package soak

import "testing"

func TestServicesHoldBackOnlyForMessagesThatMayBeQueued(t *testing.T) {
	for _, c := range []struct {
		name, events string
		full         bool
	}{
		{"the link is down", "open sub close", true},
		{"the link is not subscribed yet", "open sub close open", true},
		{"the link is frozen", "open sub bring:1/1", true},
		{"the link has caught up a little", "open sub bring:1/1 bring:2/2 store:1/1", false},
		{"the broker has lost them", "open sub bring:1/1 close restart open sub", false},
		{"one node of two is down", "open@a sub close open@b sub bring:9/1 store:9/1", true},
	} {
		var qs queues
		for _, e := range transcript(t, c.events) {
			qs.note(e)
		}
		if full := qs.fullness(0, maxQueued+1) > 1; full != c.full {
			t.Errorf("%s: full is %t", c.name, full)
		}
	}
}

func TestDevicesOnASharedLinkShareOneQueue(t *testing.T) {
	for receivers, want := range map[[2]string]float64{{"a", "b"}: 1, {"a", "a"}: 2} {
		var qs queues
		for device, receiver := range receivers {
			qs.note(event{kind: linkOpened, device: device, link: 1, receiver: receiver})
		}
		if got := qs.fullness(0, maxQueued); got != want {
			t.Errorf("with the receivers %q, the fullness is %v", receivers, got)
		}
	}
}
