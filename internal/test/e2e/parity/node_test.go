// Package parity_test checks, through the built binary, that holding a session leaves
// devices and applications with at least what a direct connection would give them.
package parity_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// node is mqttwall with its admin server.
type node struct {
	*testbed.Wall
	t     *testing.T
	admin string // host:port
}

func newNode(t *testing.T) *node {
	t.Helper()
	n := &node{Wall: testbed.NewWall(t), t: t, admin: testbed.Addr(t)}
	n.Listens = append(n.Listens, n.admin)
	return n
}

// startNode takes config that begins inside the table of its one upstream.
func startNode(t *testing.T, broker, extra string) *node {
	t.Helper()
	n := newNode(t)
	n.Configure(n.config(broker, extra))
	n.Start()
	return n
}

func (n *node) config(broker, extra string) string {
	return n.Config(broker, fmt.Sprintf("%s\n[admin]\nlisten = %q\n", extra, n.admin))
}

func get[T any](n *node, path string, params url.Values) T {
	n.t.Helper()
	token, err := api.ReadToken(filepath.Join(n.Dir, "data", "admin.token"))
	testbed.Must(n.t, err)
	answer, err := api.Call[T](n.t.Context(), api.NewCaller("http://"+n.admin, token, &tls.Config{}), http.MethodGet, path, params)
	testbed.Must(n.t, err)
	return answer
}

func (n *node) status() api.Status {
	n.t.Helper()
	return get[api.Status](n, "status", nil)
}

func (n *node) session(clientID string) api.SessionDetail {
	n.t.Helper()
	return get[api.SessionDetail](n, "sessions/inspect", url.Values{"client_id": {clientID}})
}

// waitLinksUp waits until exactly so many links are up.
func (n *node) waitLinksUp(want int) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprintf("%d links to be up", want), func() bool { return n.status().Links["up"] == want })
}

// waitReplayed waits until so many links are up and the broker has all that was stored for it.
func (n *node) waitReplayed(links int) {
	n.t.Helper()
	n.waitLinksUp(links)
	testbed.Eventually(n.t, "the queues toward the broker to drain", func() bool { return n.status().ToBroker.Messages == 0 })
}

// waitBacklog waits until a message is stored for a device.
func (n *node) waitBacklog(clientID string) {
	n.t.Helper()
	testbed.Eventually(n.t, "a stored message for "+clientID, func() bool { return n.session(clientID).ToDevice.Messages > 0 })
}

// audited adds up the occurrences in the records that have every field of want.
func (n *node) audited(want testbed.Record) (total int) {
	n.t.Helper()
	for _, record := range n.Audit(want) {
		count, err := strconv.Atoi(record["count"])
		testbed.Must(n.t, err)
		total += count
	}
	return total
}

func (n *node) requireNotAudited(unwanted testbed.Record) {
	n.t.Helper()
	if records := n.Audit(unwanted); len(records) > 0 {
		n.t.Fatalf("the audit log has %v", records[0])
	}
}
