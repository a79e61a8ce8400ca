// Package auditlog_test follows the audit log from the built binary to its file and to a real rsyslog.
package auditlog_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestMain(m *testing.M) { testca.Main(m) }

// node is mqttwall with its admin server and a broker.
type node struct {
	*testbed.Wall
	t      *testing.T
	broker *lenient.Server
	admin  string
}

// startNode takes config that begins inside the table [audit].
func startNode(t *testing.T, extra string) *node {
	t.Helper()
	n := &node{Wall: testbed.NewWall(t), t: t, broker: testbed.StartLenient(t, lenient.Options{}), admin: testbed.Addr(t)}
	n.Listens = append(n.Listens, n.admin)
	n.Configure(n.config(extra))
	n.Start()
	n.WaitLog("listening")
	return n
}

func (n *node) config(extra string) string {
	return n.Config(n.broker.Addr(), fmt.Sprintf("[admin]\nlisten = %q\n[audit]\npath = 'audit.jsonl'\n%s", n.admin, extra))
}

// reload waits for the audit log, as the operational one may be set to say nothing.
func (n *node) reload(extra string) {
	n.t.Helper()
	reloads := func() int { return len(n.Audit(testbed.Record{"action": "reload"})) }
	before := reloads()
	n.Configure(n.config(extra))
	testbed.Must(n.t, n.Signal(syscall.SIGHUP))
	testbed.Eventually(n.t, "the reload", func() bool { return reloads() > before })
}

// violate has a client closed for the flags of its SUBSCRIBE.
func (n *node) violate(clientID string) {
	n.t.Helper()
	client := testbed.Connect(n.t, n.Addr, probe.Clean(packet.V311, clientID))
	client.SendHex("80 06 0001 0001 61 00")
	client.ExpectClose()
	client.Raw.Close()
}

func (n *node) awaitMetrics(patterns ...string) {
	n.t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)^mqttwall_" + pattern + "$")
		testbed.Eventually(n.t, pattern, func() bool { return line.MatchString(n.get("/metrics")) })
	}
}

func (n *node) get(path string) string {
	n.t.Helper()
	token, err := api.ReadToken(filepath.Join(n.Dir, "data", "admin.token"))
	testbed.Must(n.t, err)
	request, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, "http://"+n.admin+path, nil)
	testbed.Must(n.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	answer, err := http.DefaultClient.Do(request)
	testbed.Must(n.t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	testbed.Must(n.t, err)
	return string(body)
}
