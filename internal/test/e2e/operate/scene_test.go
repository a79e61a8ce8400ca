// Package operate_test drives metrics, the admin API, its commands and the console through the built binary.
package operate_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// badSubscribe asks for "a" with the wrong flags in its first byte.
const badSubscribe = "80 06 0001 0001 61 00"

// node is mqttwall with its admin server.
type node struct {
	*testbed.Wall
	t      testing.TB
	broker *lenient.Server
	admin  string // host:port
	api    *api.Caller
}

func startBroker(t testing.TB) *lenient.Server {
	t.Helper()
	return testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{NoOfflineQueue: true, AcceptBadFlags: true}})
}

func newNode(t testing.TB, broker *lenient.Server) *node {
	t.Helper()
	n := &node{Wall: testbed.NewWall(t), t: t, broker: broker, admin: testbed.Addr(t)}
	n.Listens = append(n.Listens, n.admin)
	return n
}

// startNode takes config that begins inside the table [admin].
func startNode(t testing.TB, broker *lenient.Server, extra string) *node {
	t.Helper()
	n := newNode(t, broker)
	n.Configure(n.config(extra))
	n.start()
	return n
}

func (n *node) config(extra string) string {
	return n.Config(n.broker.Addr(), fmt.Sprintf("name = \"main\"\n[admin]\nlisten = %q\n%s", n.admin, extra))
}

func (n *node) tokenFile() string { return filepath.Join(n.Dir, "data", "admin.token") }

func (n *node) start() {
	n.t.Helper()
	n.Start()
	token, err := api.ReadToken(n.tokenFile())
	testbed.Must(n.t, err)
	n.api = api.NewCaller("http://"+n.admin, token, &tls.Config{})
}

// try runs a command in the node's folder, and returns both its outputs.
func (n *node) try(args ...string) (stdout, stderr string, err error) {
	command := exec.Command(testbed.Binary(n.t), args...)
	var out, problems bytes.Buffer
	command.Dir, command.Stdout, command.Stderr = n.Dir, &out, &problems
	command.Env = append(os.Environ(), "MQTTWALL_CONFIG="+n.ConfigPath, "GORACE=atexit_sleep_ms=0")
	err = command.Run()
	return out.String(), problems.String(), err
}

func (n *node) run(args ...string) string {
	n.t.Helper()
	stdout, stderr, err := n.try(args...)
	if err != nil {
		n.t.Fatalf("mqttwall %q: %v\n%s%s", args, err, stdout, stderr)
	}
	return stdout
}

func call[T any](n *node, method, path string, params url.Values) T {
	n.t.Helper()
	answer, err := api.Call[T](n.t.Context(), n.api, method, path, params)
	testbed.Must(n.t, err)
	return answer
}

func list[T any](n *node, path string, params url.Values) []T {
	n.t.Helper()
	items, err := api.List[T](n.t.Context(), n.api, path, params)
	testbed.Must(n.t, err)
	return items
}

// request sends headers given as name, value, ..., and no token unless that is among them.
func (n *node) request(method, path, body string, headers ...string) (status int, answer string) {
	n.t.Helper()
	request, err := http.NewRequestWithContext(n.t.Context(), method, "http://"+n.admin+path, strings.NewReader(body))
	testbed.Must(n.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	testbed.Must(n.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Must(n.t, err)
	return response.StatusCode, string(text)
}

func byID(clientID string) url.Values { return url.Values{"client_id": {clientID}} }

func (n *node) awaitSession(clientID, what string, holds func(api.Session) bool) {
	n.t.Helper()
	testbed.Eventually(n.t, what, func() bool {
		return holds(call[api.Session](n, http.MethodGet, "sessions/inspect", byID(clientID)))
	})
}

func persistent(clientID string) packet.Connect { return probe.Persistent(packet.V311, clientID) }

// park leaves a session whose device is away, with a backlog on the topic.
func (n *node) park(connect packet.Connect, topic string, backlog ...string) {
	n.t.Helper()
	device := testbed.Connect(n.t, n.Addr, connect)
	device.Subscribe(1, topic)
	device.Raw.Disconnect()
	for _, payload := range backlog {
		n.broker.Inject(probe.Message(topic, 1, payload))
	}
	n.awaitSession(string(connect.ClientID), "the backlog", func(s api.Session) bool {
		return s.Device == "away" && s.ToDevice.Messages == len(backlog)
	})
	testbed.Eventually(n.t, "the backlog to be stored", func() bool {
		return n.broker.Session(string(connect.ClientID)).Inflight == 0
	})
}

// violate has a client closed for its SUBSCRIBE.
func (n *node) violate(clientID string) {
	n.t.Helper()
	client := testbed.Connect(n.t, n.Addr, probe.Clean(packet.V311, clientID))
	client.SendHex(badSubscribe)
	client.ExpectClose()
}

func (n *node) admits(connect packet.Connect) bool {
	n.t.Helper()
	client := testbed.Dial(n.t, n.Addr)
	_, err := client.Raw.Connect(connect)
	client.Raw.Disconnect()
	return err == nil
}

func wantMatch(t testing.TB, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		t.Errorf("no match for %#q in:\n%s", pattern, text)
	}
}
