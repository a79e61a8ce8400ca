package operate_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func withWill(connect packet.Connect) packet.Connect {
	connect.Will = &packet.Will{QoS: 1, Topic: []byte("will"), Payload: []byte("open the door")}
	return connect
}

// wantNoWill lets the device back in first: a will that was due would go out before its message.
func (n *node) wantNoWill(connect packet.Connect) {
	n.t.Helper()
	testbed.Connect(n.t, n.Addr, connect).Publish("back", 1, "m")
	testbed.Eventually(n.t, "the device's message", func() bool {
		return slices.ContainsFunc(n.broker.Routed(), func(m lenient.Routed) bool { return string(m.Topic) == "back" })
	})
	if slices.ContainsFunc(n.broker.Routed(), func(m lenient.Routed) bool { return string(m.Topic) == "will" }) {
		n.t.Error("the blocked device's will was published")
	}
}

func TestBlockCutsOffAStolenDevice(t *testing.T) {
	t.Parallel()
	for kind, value := range map[string]string{"client_id": "site/meter", "username": "ann"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := startNode(t, startBroker(t), "")
			stolen := withWill(probe.Login(persistent("site/meter"), "ann", "secret"))
			device, bystander := testbed.Connect(t, n.Addr, stolen), testbed.Connect(t, n.Addr, persistent("other"))

			wantMatch(t, n.run("blocks", "add", kind, value), `connections ended: 1; held sessions cut off: 1\.`)
			device.ExpectClose()
			bystander.Ping()
			testbed.Eventually(t, "the link to end", func() bool { return !n.broker.Session("site/meter").Connected })
			n.WaitAudit(testbed.Record{"event": "admin", "action": "block"})

			n.Kill()
			n.start()
			if n.admits(stolen) {
				t.Error("the block did not outlast a crash")
			}
			wantMatch(t, n.run("sessions", "list"), `^site/meter +ann +main +away +paused:blocked `)
			wantMatch(t, n.run("status"), `^paused +1 for blocked$`)
			n.awaitMetrics(`paused_links{reason="credentials",upstream="main"} 1`)
			n.run("blocks", "lift", kind, value)
			n.WaitAudit(testbed.Record{"event": "admin", "action": "lift_block"})
			n.Restart()
			wantMatch(t, n.run("sessions", "list"), `^site/meter +ann +main +away +paused:credentials `)
			n.wantNoWill(stolen)
		})
	}
}

func TestBlockEndsARelayedClientAndHoldsWithoutTheAPI(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	stolen := withWill(probe.Clean(packet.V311, "stolen"))
	device := testbed.Connect(t, n.Addr, stolen)
	n.run("blocks", "add", "client_id", "stolen")
	device.ExpectClose()
	testbed.Eventually(t, "its broker connection to end", func() bool { return !n.broker.Session("stolen").Connected })
	n.wantNoWill(probe.Clean(packet.V311, "bystander"))

	n.Stop()
	n.Configure(n.Config(n.broker.Addr(), ""))
	n.Listens = []string{n.Addr}
	n.Start()
	if n.admits(stolen) || !n.admits(probe.Clean(packet.V311, "other")) {
		t.Error("without [admin], the blocks are not applied")
	}
}

func TestBlockByCertificate(t *testing.T) {
	t.Parallel()
	ca, secure := testca.New(t, "fleet"), testbed.Addr(t)
	n := startNode(t, startBroker(t), fmt.Sprintf("[[listener]]\nurl = \"mqtts://%s\"\n[listener.tls]\nclient_ca_file = %q\n%s",
		secure, ca.CertFile, ca.Server(pki.ECDSA).TOML()))
	stolen := testbed.PahoOptions{ClientID: "meter", Persistent: true, TLS: ca.ClientTLS(ca.Client("meter"))}
	device := testbed.ConnectPaho(t, secure, stolen)

	n.run("blocks", "add", "certificate", strings.ToUpper(list[api.Client](n, "clients", nil)[0].Fingerprint))
	testbed.Eventually(t, "the device and its link to be cut off", func() bool {
		return !device.Connected() && !n.broker.Session("meter").Connected
	})
	stolen.ClientID = "disguised"
	if _, err := testbed.TryPaho(t, secure, stolen); err == nil {
		t.Error("the certificate got in under another id")
	}
	testbed.ConnectPaho(t, secure, testbed.PahoOptions{ClientID: "meter", Persistent: true, TLS: ca.ClientTLS(ca.Client("meter"))})
}

func TestBanIsListedAndLifted(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "[bans]\nviolations = 2")
	n.violate("faulty")
	n.violate("faulty")
	n.WaitAudit(testbed.Record{"event": "banned"})
	wantMatch(t, n.run("bans", "list"), `^127\.0\.0\.1/32 +violations `)
	if n.admits(persistent("meter")) {
		t.Error("a banned address was let in")
	}
	n.run("bans", "lift", "127.0.0.1/32")
	n.WaitAudit(testbed.Record{"event": "admin", "action": "lift_ban"})
	if !n.admits(persistent("meter")) {
		t.Error("the ban is still in force")
	}
}

func TestOneNodeOperatesTheCluster(t *testing.T) {
	t.Parallel()
	shared := fmt.Sprintf("[store]\nurl = %q\nkey_file = %q", pgtest.Database(t, pgtest.Start(t)), filepath.Join(t.TempDir(), "key"))
	broker := startBroker(t)
	asked, other := startNode(t, broker, shared), startNode(t, broker, shared)

	other.park(persistent("meter"), "t", "one", "two")
	asked.awaitSession("meter", "the other node's session", func(s api.Session) bool {
		return s.ToDevice.Messages == 2 && s.Device == "away" && s.Link == "" && s.Node != ""
	})
	if got := decodeLines[api.Message](t, asked.run("sessions", "export", "meter")); len(got) != 2 {
		t.Errorf("exported %+v", got)
	}
	wantMatch(t, asked.run("sessions", "release", "--all"), `^meter +2 +0 +device `)
	returned := testbed.Connect(t, other.Addr, persistent("meter"))
	returned.Receive("one", "two")
	returned.ExpectClose()
	wantMatch(t, asked.run("sessions", "release", "--all", "--wait", "30s"), `Nothing remains|No session matches`)

	stolen := withWill(persistent("stolen"))
	device := testbed.Connect(t, other.Addr, stolen)
	asked.run("blocks", "add", "client_id", "stolen")
	device.ExpectClose()
	testbed.Eventually(t, "the link to end", func() bool { return !broker.Session("stolen").Connected })
	asked.awaitSession("stolen", "the block to show", func(s api.Session) bool { return s.Paused == "blocked" && s.Link == "" })
	other.run("blocks", "lift", "client_id", "stolen")
	testbed.Eventually(t, "the lift to reach the first node", func() bool { return len(list[struct{}](asked, "blocks", nil)) == 0 })
	asked.wantNoWill(stolen)
}
