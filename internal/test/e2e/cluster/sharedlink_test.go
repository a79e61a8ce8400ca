package cluster_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const sharedLink = `links = "shared"
shared_topics = ["meter"]
username = "` + user + `"
password = "` + password + `"
[policy]
default = "allow"
`

func TestSharedLinks(t *testing.T) {
	scenarios(t, map[string]func(*testing.T, *scene){
		"a node is killed":                     func(t *testing.T, s *scene) { sharedLinkLosesNothing(t, s, (*node).Kill) },
		"a node is stopped":                    func(t *testing.T, s *scene) { sharedLinkLosesNothing(t, s, (*node).Stop) },
		"a device moves":                       sharedLinkMovesWithoutRepeats,
		"a node with many sleepers is stopped": sharedLinkHandsSleepersOver,
		"a gap is audited":                     sharedLinkAuditsAGap,
	})
}

// waitReceivers waits until so many shared links have their topic on the broker.
func (s *scene) waitReceivers(want int) {
	s.t.Helper()
	testbed.Eventually(s.t, fmt.Sprint(want, " shared links"), func() bool {
		links := map[string]bool{}
		for _, f := range s.broker.Received(packet.CONNECT) {
			id := string(f.Connect.ClientID)
			if session := s.broker.Session(id); strings.HasPrefix(id, sharedlink.ClientIDPrefix) && !f.Connect.CleanStart && len(session.Filters) > 0 {
				links[id] = true
			}
		}
		return len(links) == want
	})
}

// padded is long enough to be stored once for several sessions.
func padded(n int) string { return fmt.Sprintf("%0100d", n) }

// publishUntil goes on for a few messages after done holds, and returns the last number.
func (s *scene) publishUntil(last int, done func() bool) int {
	s.t.Helper()
	office := testbed.Connect(s.t, s.broker.Addr(), clean("office"))
	publish := func() {
		for range 5 {
			last++
			office.Publish("meter", 1, padded(last))
		}
	}
	testbed.Eventually(s.t, "the end of the traffic", func() bool { publish(); return done() })
	publish()
	return last
}

func receiveUpTo(t *testing.T, device *testbed.Client, first, last int) {
	t.Helper()
	for want := first; want <= last; want++ {
		m, err := device.Raw.Receive()
		testbed.Must(t, err)
		if got, _ := strconv.Atoi(string(m.Payload)); got != want {
			t.Fatalf("got message %d, want %d of %d", got, want, last)
		}
	}
}

func sharedLinkLosesNothing(t *testing.T, s *scene, fell func(*node)) {
	a, _, c := s.start(shortLease, sharedLink)
	s.waitReceivers(3)
	for _, id := range []string{"meter", "twin"} {
		device := testbed.Connect(t, a.Addr, held(packet.V311, id))
		device.Subscribe(1, "meter")
		device.Raw.Disconnect()
	}
	last := s.publishUntil(0, func() bool { return true })
	testbed.Eventually(t, "all links to have stored that", func() bool { return len(s.broker.Received(packet.PUBACK)) == 3*last })
	fell(a)
	last = s.publishUntil(last, func() bool { return s.nodeOf("meter") != a.name && s.nodeOf("meter") != "" })
	for _, id := range []string{"meter", "twin"} {
		receiveUpTo(t, testbed.Resume(t, c.Addr, held(packet.V311, id)), 1, last)
	}
	s.waitReceivers(2) // nothing is left queueing for the node that is gone
	for _, n := range s.nodes {
		if gaps := n.Audit(testbed.Record{"rule": "shared.gap"}); len(gaps) > 0 {
			t.Errorf("%s has audited %v", n.name, gaps)
		}
	}
}

func sharedLinkMovesWithoutRepeats(t *testing.T, s *scene) {
	a, b, c := s.start(longLease, sharedLink)
	s.waitReceivers(3)
	device := s.subscribe(a.Addr, held(packet.V5, "meter"))
	if codes := device.Subscribe(1, "$share/g/meter"); codes[0] != packet.SharedSubscriptionsNotSupported {
		t.Errorf("a shared subscription has %v", codes)
	}
	device.Raw.Disconnect()
	last := 0
	for _, n := range []*node{b, c, a, b} {
		arriving := testbed.Dial(t, n.Addr)
		testbed.Must(t, arriving.Raw.SendRaw(new(held(packet.V5, "meter")).Append(nil)))
		last = s.publishUntil(last, func() bool { return s.nodeOf("meter") == n.name })
	}
	receiveUpTo(t, testbed.Resume(t, c.Addr, held(packet.V5, "meter")), 1, last)
}

func sharedLinkAuditsAGap(_ *testing.T, s *scene) {
	a, b, c := s.start(longLease, sharedLink)
	s.waitReceivers(3)
	s.subscribe(a.Addr, held(packet.V311, "meter")).Raw.Disconnect()
	for _, n := range []*node{b, c, a} {
		n.Stop()
	}
	s.broker.Inject(probe.Message("meter", 1, "missed"))
	b.start()
	b.WaitAudit(testbed.Record{"rule": "shared.gap", "client_id": "meter"})
}

func sharedLinkHandsSleepersOver(t *testing.T, s *scene) {
	a, _, c := s.start(longLease, sharedLink)
	s.waitReceivers(3)
	const sleepers = 3 * cluster.MinWave
	for i := range sleepers {
		device := testbed.Connect(t, a.Addr, held(packet.V311, fmt.Sprint("meter", i)))
		device.Subscribe(1, "meter")
		device.Raw.Disconnect()
	}
	a.Stop()
	last := s.publishUntil(0, func() bool { return true })
	for i := range sleepers {
		receiveUpTo(t, testbed.Resume(t, c.Addr, held(packet.V311, fmt.Sprint("meter", i))), 1, last)
	}
}
