package operate_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// startBefore takes config that begins inside the table [[upstream]].
func startBefore(t *testing.T, broker *testbed.Mosquitto, upstream string) *node {
	t.Helper()
	n := newNode(t, nil)
	n.Configure(n.Config(broker.Addr, fmt.Sprintf("%s\n[admin]\nlisten = %q\n", upstream, n.admin)))
	n.start()
	testbed.Eventually(t, "the first probe", func() bool { a := n.status().Upstreams[0]; return !a.Checked.IsZero() && !a.Probing })
	return n
}

func (n *node) status() api.Status { return call[api.Status](n, http.MethodGet, "status", nil) }

func TestBrokerThatFailsShowsAsDownUntilItIsBack(t *testing.T) {
	t.Parallel()
	const shared = "links = \"shared\"\nshared_topics = [\"cmd/#\"]\n[policy]\ndefault = \"allow\""
	for name, c := range map[string]struct {
		upstream string
		connect  packet.Connect
	}{
		"relayed":     {"", probe.Clean(packet.V311, "device")},
		"own link":    {"", persistent("device")},
		"shared link": {shared, persistent("device")},
	} {
		for _, fault := range []string{"stopped", "frozen"} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				t.Parallel()
				broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{})
				n := startBefore(t, broker, c.upstream)
				device := testbed.Connect(t, n.Addr, c.connect)
				device.Publish("t", 1, "before")
				testbed.Eventually(t, "the message to arrive", func() bool { return n.status().ToBroker.Messages == 0 })
				mend := broker.Start
				if fault == "stopped" {
					broker.Stop()
				} else {
					testbed.Must(t, broker.Signal(syscall.SIGSTOP))
					mend = func() { testbed.Must(t, broker.Signal(syscall.SIGCONT)) }
					device.Send(&packet.Publish{Topic: []byte("t"), QoS: 1, ID: 99})
				}
				n.WaitLog("broker is down") // with nobody looking
				n.awaitMetrics(`upstream_up{.*} 0`)
				wantMatch(t, n.run("status"), `^warning +the broker of upstream main at \S+ is down: `)
				mend()
				testbed.Eventually(t, "the warning to go", func() bool { s := n.status(); return s.Upstreams[0].Up && len(s.Warnings) == 0 })
			})
		}
	}
}

func TestFirstLookAtAnIdleNodeFindsAFrozenBroker(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{})
	n := startBefore(t, broker, `health_interval = "10ms"`)
	testbed.Must(t, broker.Signal(syscall.SIGSTOP))
	wantMatch(t, n.run("status"), `^upstream +main at \S+ is down since .*does not answer`)
}

func TestScrapeOfAnIdleNodeFindsAStoppedBroker(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{})
	n := startBefore(t, broker, `health_interval = "10ms"`)
	broker.Stop()
	n.awaitMetrics(`upstream_up{.*} 0`)
}

func TestBrokerThatTurnsClientsAwayStaysUp(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: map[string]string{"ann": "secret"}, Config: "max_connections 2\n"})
	n := startBefore(t, broker, "")
	login := func(id, password string) packet.Connect {
		return probe.Login(probe.Clean(packet.V311, id), "ann", password)
	}
	if n.admits(login("stranger", "wrong")) {
		t.Error("a wrong password got in")
	}
	evicted := testbed.Connect(t, n.Addr, login("one", "secret"))
	testbed.Connect(t, broker.Addr, login("one", "secret"))
	evicted.ExpectClose()
	clients := 0
	testbed.Eventually(t, "the broker to be full", func() bool {
		clients++
		_, err := testbed.Dial(t, n.Addr).Raw.Connect(login(fmt.Sprint("device-", clients), "secret"))
		return err != nil
	})
	before := n.status().Upstreams[0]
	testbed.Eventually(t, "a probe", func() bool { return n.status().Upstreams[0].Checked.After(before.Checked) })
	if strings.Contains(n.Log(), "broker is down") || !n.status().Upstreams[0].Up {
		t.Error("the broker was taken for down")
	}
}
