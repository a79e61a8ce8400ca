package parity_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// tenants is a node with two brokers. The client id "of-b" is routed to b, and all others to a.
type tenants struct {
	*node
	a, b *lenient.Server
}

func startTenants(t *testing.T) tenants {
	t.Helper()
	s := tenants{newNode(t), testbed.StartLenient(t, lenient.Options{}), testbed.StartLenient(t, lenient.Options{})}
	s.Configure(s.withSecond("b"))
	s.Start()
	return s
}

// withSecond returns a config in which b's upstream has the given name.
func (s tenants) withSecond(name string) string {
	return s.config(s.a.Addr(), fmt.Sprintf(`name = "a"
[[upstream]]
name = %[1]q
url = "mqtt://%[2]s"
[[route]]
client_ids = ["of-b"]
upstream = %[1]q
[[route]]
upstream = "a"`, name, s.b.Addr()))
}

func (s tenants) requireNothingReachedA() {
	s.t.Helper()
	for _, frame := range s.a.Received() {
		if frame.Type == packet.PUBLISH || string(frame.Connect.Username) == "tenant-b" {
			s.t.Fatalf("the other tenant's broker got %v", frame)
		}
	}
}

func deviceOfB(v packet.Version) packet.Connect {
	return probe.Login(probe.Persistent(v, "of-b"), "tenant-b", "secret")
}

// configChanges are the two ways to put a config in force.
var configChanges = map[string]func(n *node, config string){
	"reload": func(n *node, config string) {
		n.Configure(config)
		n.Do("reload")
	},
	"restart": func(n *node, config string) {
		n.Configure(config)
		n.Restart()
	},
}

func TestSessionOfADeletedUpstreamWaits(t *testing.T) {
	eachCase(t, configChanges, func(t *testing.T, v packet.Version, apply func(*node, string)) {
		s := startTenants(t)
		device := testbed.Connect(t, s.Addr, deviceOfB(v))
		state := s.b.Stop()
		s.waitLinksUp(0)
		device.Publish("data", 1, "for b")
		device.Raw.Disconnect()

		apply(s.node, s.config(s.a.Addr(), `name = "a"`))

		testbed.Eventually(t, "the session to be paused", func() bool {
			s.requireNothingReachedA()
			return s.session("of-b").Paused == "no_upstream"
		})
		s.WaitAudit(testbed.Record{"rule": "session.no_upstream", "client_id": "of-b"})
		if code := refusal(t, s.Addr, deviceOfB(v)).Code; code != packet.ServerUnavailable {
			t.Errorf("the device got %v, want %v", code, packet.ServerUnavailable)
		}

		testbed.Must(t, s.b.Start(state))
		apply(s.node, s.withSecond("b"))
		testbed.WaitRouted(t, s.b, "data", "for b")
		s.requireNothingReachedA()
	})
}

func TestSessionsFollowARenamedUpstream(t *testing.T) {
	eachCase(t, configChanges, func(t *testing.T, v packet.Version, apply func(*node, string)) {
		s := startTenants(t)
		subscriber(t, s.Addr, deviceOfB(v), "cmd").Raw.Disconnect()
		s.b.Inject(probe.Message("cmd", 1, "backlog"))
		s.waitBacklog("of-b")

		apply(s.node, s.withSecond("renamed"))

		device := testbed.Resume(t, s.Addr, deviceOfB(v))
		device.Publish("cmd", 1, "live")
		receiveAll(t, device, "backlog", "live")
		if upstream := s.session("of-b").Upstream; upstream != "renamed" {
			t.Errorf("the session names the upstream %q", upstream)
		}
		s.requireNothingReachedA()
	})
}

func TestPurgeFreesAClientIDAfterItsUpstreamIsRenamed(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		s := startTenants(t)
		subscriber(t, s.Addr, deviceOfB(v), "cmd").Raw.Disconnect()
		s.Configure(s.withSecond("renamed"))
		s.Restart()

		s.Do("sessions", "purge", "of-b")

		testbed.Connect(t, s.Addr, deviceOfB(v)).Publish("data", 1, "afresh")
		testbed.WaitRouted(t, s.b, "data", "afresh")
	})
}

func TestLinksMoveToAnUpstreamsNewURL(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		former, current := testbed.StartLenient(t, lenient.Options{}), testbed.StartLenient(t, lenient.Options{})
		wall := startNode(t, former.Addr(), "")
		connected := subscriber(t, wall.Addr, probe.Persistent(v, "connected"), "cmd")
		subscriber(t, wall.Addr, probe.Persistent(v, "away"), "cmd").Raw.Disconnect()

		wall.Reload(wall.config(current.Addr(), ""))

		for _, id := range []string{"connected", "away"} {
			testbed.Eventually(t, "the link of "+id+" to move", func() bool {
				return !former.Session(id).Connected && slices.Contains(current.Session(id).Filters, "cmd")
			})
		}
		connected.Publish("cmd", 1, "moved")
		testbed.WaitRouted(t, current, "cmd", "moved")
		connected.Receive("moved")
		testbed.Resume(t, wall.Addr, probe.Persistent(v, "away")).Receive("moved")
	})
}
