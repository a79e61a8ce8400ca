//go:build unix

package cluster_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var leaseLost = testbed.Record{"rule": "node.lease_lost"}

func TestNodeFailures(t *testing.T) {
	scenarios(t, map[string]func(*testing.T, *scene){
		"a killed node's links and wills pass to another node without devices": killedNode,
		"a device need not wait for the failover":                              returnBeforeFailover,
		"a frozen node acknowledges nothing and gives up":                      frozenNode,
		"a node that is cut off gives up before its lease ends":                cutOffNode,
	})
}

func killedNode(t *testing.T, s *scene) {
	a, b, c := s.start(shortLease, "")
	device := s.subscribe(a.Addr, withWill(held(packet.V311, "meter")))
	s.subscribe(a.Addr, held(packet.V5, "sleeper")).Raw.Disconnect()
	s.queue("sleeper", 2, "before")
	state := s.broker.Stop()
	device.Publish("readings", 2, "owed")
	a.Kill()
	testbed.Must(t, s.broker.Start(state))

	testbed.WaitRouted(t, s.broker, "readings", "owed")
	testbed.WaitRouted(t, s.broker, "wills", "meter")
	s.waitRelinked("sleeper")
	testbed.Eventually(t, "the claim to be logged", func() bool { return strings.Contains(b.Log()+c.Log(), "has claimed sessions") })
	s.queue("sleeper", 2, "after")
	testbed.Resume(t, s.front, held(packet.V5, "sleeper")).Receive("before", "after")
}

func returnBeforeFailover(t *testing.T, s *scene) {
	a, b, _ := s.start(shortLease, "")
	s.subscribe(a.Addr, held(packet.V311, "meter")).Raw.Disconnect()
	s.queue("meter", 1, "kept")
	a.Kill()
	testbed.Resume(t, b.Addr, held(packet.V311, "meter")).Receive("kept")
	s.wantMeterOn(b)
}

func frozenNode(t *testing.T, s *scene) {
	a, _, _ := s.start(shortLease, "")
	meter := withWill(held(packet.V5, "meter"))
	device := s.subscribe(a.Addr, meter)
	testbed.Must(t, a.Signal(syscall.SIGSTOP))
	testbed.WaitRouted(t, s.broker, "wills", "meter")
	device.Send(reading(1, 1, "to the frozen node"))
	before, links := s.nodeOf("meter"), s.count("meter", packet.CONNECT)

	testbed.Must(t, a.Signal(syscall.SIGCONT))
	s.wantGivenUp(device)
	a.WaitAudit(leaseLost)
	a.WaitLog("has a lease again")
	if now, more := s.nodeOf("meter"), s.count("meter", packet.CONNECT)-links; now != before || more > 0 {
		t.Errorf("the thawed node disturbed %s: the session is with %s, and the broker had %d more links", before, now, more)
	}
	testbed.Resume(t, a.Addr, meter).Publish("readings", 1, "to the thawed node")
	testbed.WaitRouted(t, s.broker, "readings", "to the thawed node")
}

func (s *scene) wantGivenUp(device *testbed.Client) {
	s.t.Helper()
	if frames := device.ExpectClose(); slices.ContainsFunc(frames, probe.OfType(packet.PUBACK)) {
		s.t.Fatalf("the device got %v", frames)
	}
}

func cutOffNode(t *testing.T, s *scene) {
	a, _, _ := s.start(shortLease, "")
	meter := withWill(held(packet.V5, "meter"))
	device, relayed := s.subscribe(a.Addr, meter), s.subscribe(a.Addr, clean("relayed"))
	a.wire.Freeze()
	device.Send(reading(1, 1, "unstored"))
	s.wantGivenUp(device)
	testbed.WaitRouted(t, s.broker, "wills", "meter")

	s.wantRefusal(a.Addr, meter, packet.ServerUnavailable)
	testbed.Connect(t, a.Addr, clean("newcomer")).Publish("relayed", 1, "hello")
	relayed.Receive("hello")

	// The commit that was held up in the network now arrives, and must not count.
	a.wire.Restore()
	a.WaitLog("has a lease again")
	testbed.Resume(t, a.Addr, meter).Publish("readings", 1, "stored")
	testbed.WaitRouted(t, s.broker, "readings", "stored")
}

// The first node's lease runs out meanwhile, and those of the others do not.
func TestDatabaseAwayAndBack(t *testing.T) {
	t.Parallel()
	s := newScene(t, pgtest.Start(t))
	a, b, _ := s.start(shortLease, "")
	lapsed, patient := s.subscribe(a.Addr, held(packet.V5, "lapsed")), s.subscribe(b.Addr, held(packet.V5, "patient"))
	relayed := s.subscribe(s.front, clean("relayed"))
	s.subscribe(a.Addr, held(packet.V311, "sleeper")).Raw.Disconnect()
	s.queue("sleeper", 1, "before")

	testbed.Must(t, s.server.Crash())
	lapsed.Send(reading(1, 1, "never stored"))
	patient.Send(reading(1, 1, "stored late"))
	s.wantGivenUp(lapsed)
	for _, n := range s.nodes {
		testbed.Connect(t, n.Addr, clean("newcomer")).Publish("relayed", 1, n.name)
		relayed.Receive(n.name)
		s.wantRefusal(n.Addr, held(packet.V311, "new"), packet.ServerUnavailable)
	}
	if f, err := patient.Raw.Await(shortLease/30, probe.Any); err == nil {
		t.Fatalf("with the database away the device got %v", f)
	}
	testbed.WaitRouted(t, s.broker, "readings")

	testbed.Must(t, s.server.Start())
	patient.Expect(packet.PUBACK)
	testbed.WaitRouted(t, s.broker, "readings", "stored late")
	s.waitRelinked("sleeper")
	s.queue("sleeper", 1, "after")
	a.WaitLog("has a lease again")
	testbed.Resume(t, a.Addr, held(packet.V311, "sleeper")).Receive("before", "after")
	testbed.Resume(t, s.front, held(packet.V5, "lapsed")).Ping()
	if lost := b.Audit(leaseLost); len(lost) > 0 || !strings.Contains(b.Log(), "takes writes again") {
		t.Errorf("the second node has %v in its audit log", lost)
	}
}
