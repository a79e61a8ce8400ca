package operate_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const noSecrets = `[policy]
default = "allow"
[[rule]]
name = "no-secrets"
action = "deny"
on = ["publish", "subscribe"]
topics = ["secret/#"]
`

// bothPaths runs a test with a client that is relayed, and with one that is held.
func bothPaths(t *testing.T, test func(t *testing.T, path string, connect packet.Connect)) {
	t.Parallel()
	for path, connect := range map[string]packet.Connect{"relayed": probe.Clean(packet.V311, "meter"), "held": persistent("meter")} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			test(t, path, probe.Login(connect, "ann", "hunter2"))
		})
	}
}

// awaitHistory returns a client's events once there are so many of a kind.
func (n *node) awaitHistory(clientID string, kind timeline.Kind, count int) (events []timeline.Event) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprint(count, " events ", kind), func() bool {
		events = call[api.History](n, http.MethodGet, "clients/history", byID(clientID)).Events
		return len(ofKind(events, kind)) >= count
	})
	return events
}

func ofKind(events []timeline.Event, kind timeline.Kind) []timeline.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e timeline.Event) bool { return e.Kind != kind })
}

// wantInOrder wants a line for each pattern, in this order.
func wantInOrder(t testing.TB, text string, patterns ...string) {
	t.Helper()
	rest := text
	for _, pattern := range patterns {
		at := regexp.MustCompile("(?m)" + pattern).FindStringIndex(rest)
		if at == nil {
			t.Fatalf("no match for %#q, in its turn, in:\n%s", pattern, text)
		}
		rest = rest[at[1]:]
	}
}

func TestAHistoryTellsADevicesWholeStoryAcrossARestart(t *testing.T) {
	bothPaths(t, func(t *testing.T, path string, connect packet.Connect) {
		n := startNode(t, testbed.StartLenient(t, lenient.Options{Users: map[string]string{"ann": "hunter2"}}), noSecrets)
		if n.admits(probe.Login(connect, "ann", "wrong")) {
			t.Fatal("a wrong password got in")
		}
		first := testbed.Connect(t, n.Addr, connect)
		first.Subscribe(1, "cmd/#", "secret/a")
		first.Publish("secret/b", 1, "reading")
		second := testbed.Connect(t, n.Addr, connect)
		first.ExpectClose()
		n.awaitHistory("meter", timeline.Ended, 1)
		second.SendHex(badSubscribe)
		second.ExpectClose()
		third := testbed.Connect(t, n.Addr, connect)
		n.run("clients", "kick", "meter")
		third.ExpectClose()
		testbed.Connect(t, n.Addr, connect)
		n.Stop()
		n.start()

		events := n.awaitHistory("meter", timeline.Ended, 4)
		connects, ends := ofKind(events, timeline.Connected), ofKind(events, timeline.Ended)
		if ends[0].Remote != connects[0].Remote || ends[0].TakenOverBy != connects[1].Remote || ends[1].TakenOverBy.IsValid() {
			t.Errorf("the connects are %+v, and the ends %+v", connects, ends)
		}
		text := n.run("clients", "history", "meter")
		wantInOrder(t, text,
			`refused +Refused a CONNECT from 127\.0\.0\.1:\d+ with MQTT 3\.1\.1 as "ann"`,
			`connected +Connected from 127\.0\.0\.1:\d+ with MQTT 3\.1\.1 as "ann", `+path,
			`Subscribed to "cmd/#" at QoS 1`, `The subscription to "secret/a" failed`,
			`denied .*topic "secret/b"; cause: no-secrets`,
			`a connection from `+connects[1].Remote.String()+` took over its client id`,
			`violation .*byte 0; cause: subscribe\.flags; action: close`, `mqttwall ended the connection .* broke subscribe\.flags`,
			`admin +The operator ended the connection`, `mqttwall ended the connection .*: the operator ended`,
			`mqttwall ended the connection .*(stopping|shutting)`,
		)
		if whole := text + n.run("clients", "history", "meter", "--json"); strings.Contains(whole, "hunter2") || strings.Contains(whole, "reading") {
			t.Errorf("a password or a payload shows in:\n%s", whole)
		}
	})
}

func TestAHistoryHasTheCertificateTheDropsAndTheCrash(t *testing.T) {
	t.Parallel()
	ca, secure := testca.New(t, "fleet"), testbed.Addr(t)
	n := startNode(t, startBroker(t), fmt.Sprintf("[sessions]\nmax_messages = 2\n[[listener]]\nurl = \"mqtts://%s\"\n[listener.tls]\nclient_ca_file = %q\n%s",
		secure, ca.CertFile, ca.Server(pki.ECDSA, "127.0.0.1").TOML()))
	n.park(persistent("sleeper"), "cmd", "1", "2")
	n.broker.Inject(probe.Message("cmd", 1, "3"))
	n.awaitHistory("sleeper", timeline.LinkConnected, 1)
	if drop := ofKind(n.awaitHistory("sleeper", "dropped", 1), "dropped")[0]; drop.Topic != "cmd" || drop.Cause == "" {
		t.Errorf("the drop is %+v", drop)
	}

	conn, err := (&tls.Dialer{Config: ca.ClientTLS(ca.Client("meter-1"))}).DialContext(t.Context(), "tcp", secure)
	testbed.Must(t, err)
	device := probe.New(conn)
	defer device.Close()
	_, err = device.Connect(probe.Clean(packet.V5, "meter-1"))
	testbed.Must(t, err)
	n.awaitHistory("meter-1", timeline.Connected, 1)
	n.Kill()
	n.start()
	wantInOrder(t, n.run("clients", "history", "meter-1"), `with MQTT 5\.0, certificate "CN=meter-1"`, `at an unknown time after this, as its node crashed`)
}

func TestASearchFindsClientsThatAreConnectedAwayOrGone(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	n.park(persistent("Plant 1:Meter-held"), "cmd", "1")
	live := testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "plant1:meter-live"))
	live.Subscribe(1, "a", "b")
	testbed.Must(t, live.Raw.Unsubscribe("a"))
	for _, clientID := range []string{"plant1:meter-gone", "a-meter", "meter"} {
		n.violate(clientID)
		n.awaitHistory(clientID, timeline.Ended, 1)
	}
	n.run("blocks", "add", "client_id", "plant1:meter-gone")

	wantInOrder(t, n.run("clients", "search", " PLANT 1*meter"),
		`^"Plant 1:Meter-held" +- +away +held`, `^plant1:meter-gone +- +gone,blocked +relayed`, `^plant1:meter-live +- +connected +relayed +127`)
	if found := call[api.Search](n, http.MethodGet, "clients/search", url.Values{"q": {"Meter"}, "limit": {"1"}}); !found.More || found.Items[0].ClientID != "meter" {
		t.Errorf("the id that was typed whole is not first in %+v", found)
	}
	if detail := call[api.ClientDetail](n, http.MethodGet, "clients/inspect", byID("plant1:meter-live")); !detail.Here || fmt.Sprint(detail.Subscriptions) != "[{b 1}]" {
		t.Errorf("got %+v", detail)
	}
	if _, err := api.Call[api.ClientDetail](t.Context(), n.api, http.MethodGet, "clients/inspect", byID("nobody")); err == nil {
		t.Error("a client that never was is found")
	}
}

func TestWithoutAHistoryTheSearchStillFindsWhoIsThere(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "[history]\nmax_bytes = 0\n")
	testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "meter"))
	wantMatch(t, n.run("clients", "search", "met"), `^meter +- +connected`)
	_, complaint, _ := n.try("clients", "history", "meter")
	wantMatch(t, complaint, `keeps no history, since max_bytes`)
}

func TestMessagesThatTheRulesDenyPushNoOtherOutOfAQueue(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "[sessions]\nmax_messages = 4\n"+noSecrets)
	n.park(persistent("meter"), "#")
	n.broker.Inject(probe.Message("cmd", 1, "go"))
	for range 10 {
		n.broker.Inject(probe.Message("secret/a", 1, "no"))
	}
	n.broker.Inject(probe.Message("cmd", 1, "stop"))
	n.awaitSession("meter", "both commands", func(s api.Session) bool { return s.ToDevice.Messages == 3 })
	testbed.Resume(t, n.Addr, persistent("meter")).Receive("go", "stop")
}

func TestDropsAtOneMomentEachNameTheirTopic(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	n.park(persistent("meter"), "#")
	for _, topic := range []string{"a", "b", "c", "last"} {
		n.broker.Inject(probe.Message(topic, 1, "x"))
	}
	n.awaitSession("meter", "the backlog", func(s api.Session) bool { return s.ToDevice.Messages == 4 })
	n.Reload(n.config("[sessions]\nmax_messages = 1\n"))
	n.awaitHistory("meter", "dropped", 3)
	wantInOrder(t, n.run("clients", "history", "meter"), `topic "a"`, `topic "b"`, `topic "c"`)
}
