package operate_test

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// awaitMetrics waits for a scrape with a line for each pattern, and returns it.
func (n *node) awaitMetrics(patterns ...string) (scrape string) {
	n.t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)^mqttwall_" + pattern + "$")
		testbed.Eventually(n.t, pattern, func() bool {
			_, scrape = n.request(http.MethodGet, "/metrics", "")
			return line.MatchString(scrape)
		})
	}
	return scrape
}

func TestMetricsFollowWhatHappens(t *testing.T) {
	t.Parallel()
	secure := testbed.Addr(t)
	n := startNode(t, startBroker(t), `
[[listener]]
name = "secure"
url = "mqtts://`+secure+`"
tls = { local_ca = true }
[sessions]
max_messages = 2
[[rule]]
name = "no-secrets"
action = "deny"
on = ["subscribe"]
topics = ["secret"]`)
	n.broker.Change(func(o *lenient.Options) { o.RefusePublish = []string{"refused"} })
	n.violate("stranger-1")
	testbed.Dial(t, secure).SendHex("c0 00 c0 00 c0 00")
	testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "stranger-2")).Subscribe(0, "secret")
	testbed.Connect(t, n.Addr, probe.Persistent(packet.V5, "stranger-3")).Publish("refused", 1, "m")

	n.park(persistent("stranger-4"), "t", "one")
	for range 2 {
		device := testbed.Connect(t, n.Addr, persistent("stranger-4"))
		device.Peek("one")
		device.Raw.Disconnect()
	}
	n.broker.Inject(probe.Message("t", 1, "two"))
	n.broker.Inject(probe.Message("t", 1, "three"))
	n.run("blocks", "add", "client_id", "stranger-3")

	scrape := n.awaitMetrics(
		`ready 1`, `active_blocks 1`, `resent_packets_total 1`,
		`violations_total{action="close",check="subscribe.flags",from="client",would_be=""} 1`,
		`refusals_total{action="deny",rule="no-secrets",would_be=""} 1`,
		`handshake_failures_total{listener="secure"} 1`,
		`open_connections{listener=".*",path="relayed"} 1`, `connections_total{listener=".*",path="held"} 4`,
		`received_frames_total{from="broker",packet="PUBLISH"} 3`,
		`dead_letters_total{cause="broker.refused"} 1`, `dropped_messages_total{cause="queue.overflow"} 1`,
		`sessions{device="away",upstream="main"} 2`, `links{state="up",upstream="main"} 1`, `links{state="paused",upstream="main"} 1`,
		`queued_messages{to="device",upstream="main"} 2`, `deepest_queue_messages{to="device",upstream="main"} 2`,
		`oldest_message_age_seconds{to="device",upstream="main"} \d{1,2}\.\d+`, `oldest_message_age_seconds{to="broker",upstream="main"} 0`,
		`store_commit_duration_seconds_count [1-9]\d*`, `upstream_up{upstream="main",url=".*"} 1`,
		`certificate_expiry_timestamp_seconds{key_type="ecdsa",listener="secure",name=".+"} \d\.\d+e\+09`,
	)
	// Some families exist only on a node with a shared link.
	sharing := startFleet(t).awaitMetrics(`shared_link_sessions{upstream="main"} 3`, `shared_link_connections{upstream="main"} [23]`)
	for _, family := range metrics.Catalogue() {
		wantMatch(t, scrape+sharing, "^# TYPE "+family.Name+" "+family.Type+"$")
	}
	if strings.Contains(scrape, "stranger") {
		t.Error("a client id has become a label")
	}

	n.broker.Stop()
	n.Reload("mistake")
	n.awaitMetrics(`links{state="down",upstream="main"} 1`, `upstream_up{.*} 0`, `config_last_reload_successful 0`, `ready 1`)

	lint := exec.Command(testbed.Need(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(scrape)
	if out, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, out)
	}
}

func TestAFullStoreIsNotReady(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "[sessions]\ndisk_reserve = \"1000TiB\"")
	n.awaitMetrics("ready 0", "store_up 0")
	if status, answer := n.request(http.MethodGet, "/readyz", ""); status != http.StatusServiceUnavailable || strings.Contains(answer, "full") {
		t.Errorf("/readyz without the token gave %d: %s", status, answer)
	}
	_, answer := n.request(http.MethodGet, "/readyz", "", "Authorization", "Bearer "+n.api.Token)
	wantMatch(t, answer, "full")
	if status, _ := n.request(http.MethodGet, "/healthz", ""); status != http.StatusOK {
		t.Errorf("/healthz gave %d", status)
	}
	if stdout, _, err := n.try("status"); err == nil || !strings.Contains(stdout, "full") {
		t.Errorf("status gave %v: %s", err, stdout)
	}

	n.Reload(n.config("[sessions]\ndisk_reserve = \"1KiB\""))
	n.awaitMetrics("ready 1", "store_up 1")
}
