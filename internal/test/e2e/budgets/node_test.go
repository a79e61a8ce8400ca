// Package budgets_test checks, through the built binary, that clients together cannot exhaust a node.
// It asserts on counts and bytes. The benchmark has the full sizes, and the times.
package budgets_test

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A small budget lets a small load spend it: 16 MiB for traffic, and 8 MiB for filters.
const smallBudget = "[limits]\nmemory_budget = '64MiB'\nmax_packet_size = '2MiB'\n"

// node is mqttwall with its admin server, in front of a default mosquitto.
type node struct {
	*testbed.Wall
	t      *testing.T
	broker *testbed.Mosquitto
	admin  string
}

// startNode runs mqttwall under the wrapper, if there is one.
func startNode(t *testing.T, config string, wrapper ...string) *node {
	t.Helper()
	t.Parallel()
	n := &node{Wall: testbed.NewWall(t), t: t, broker: testbed.StartMosquitto(t, testbed.MosquittoOptions{}), admin: testbed.Addr(t)}
	n.Listens, n.Command = append(n.Listens, n.admin), append(wrapper, n.Command...)
	n.Configure(n.config(config))
	n.Start()
	return n
}

func (n *node) config(extra string) string {
	return n.Config(n.broker.Addr, fmt.Sprintf("%s\n[admin]\nlisten = %q\n", extra, n.admin))
}

// metric adds up the series that begin with prefix.
func (n *node) metric(prefix string) (sum float64) {
	n.t.Helper()
	text := testbed.Scrape(n.t, n.admin)
	series := regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(prefix)+`\S* (\S+)$`).FindAllStringSubmatch(text, -1)
	if len(series) == 0 {
		n.t.Fatal("there is no series", prefix)
	}
	for _, match := range series {
		value, err := strconv.ParseFloat(match[1], 64)
		testbed.Must(n.t, err)
		sum += value
	}
	return sum
}

func (n *node) used(budget string) int {
	return int(n.metric(`mqttwall_budget_used{budget="` + budget + `"}`))
}

func (n *node) limit(budget string) int {
	return int(n.metric(`mqttwall_budget_limit{budget="` + budget + `"}`))
}

func (n *node) queued() int { return int(n.metric("mqttwall_queued_messages")) }

func (n *node) mustKeepBudget() {
	n.t.Helper()
	if used, limit := n.used("memory_bytes"), n.limit("memory_bytes"); used > limit+limit/2 {
		n.t.Fatalf("%d bytes are in use, of %d", used, limit)
	}
}

// await and dwindles also require that memory is within its budget whenever they look.
func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	testbed.Eventually(n.t, what, func() bool {
		n.mustKeepBudget()
		return holds()
	})
}

func (n *node) dwindles(what string, left func() int) {
	n.t.Helper()
	testbed.Dwindles(n.t, what, func() int {
		n.mustKeepBudget()
		return left()
	})
}

// receiveAll has the clients read at once, until each has had all payloads. They take turns at the
// node's memory, so one may have to wait for all the others.
func (n *node) receiveAll(clients []*testbed.Client, payloads ...string) {
	n.t.Helper()
	arrivals := make(chan error, len(clients)*len(payloads))
	for _, client := range clients {
		client.Raw.Timeout = time.Hour
		go func() {
			for wanted := slices.Clone(payloads); len(wanted) > 0; {
				message, err := client.Raw.Receive()
				if err != nil {
					arrivals <- err
					return
				}
				if i := slices.Index(wanted, string(message.Payload)); i >= 0 {
					wanted = slices.Delete(wanted, i, i+1)
					arrivals <- nil
				}
			}
		}()
	}
	left := cap(arrivals)
	testbed.Dwindles(n.t, "deliveries", func() int {
		for ; len(arrivals) > 0; left-- {
			testbed.Must(n.t, <-arrivals)
		}
		return left
	})
}

var paths = map[string]func(packet.Version, string) packet.Connect{"relayed": probe.Clean, "held": probe.Persistent}

// bystanders connects a relayed and a held client, and returns a check that both get a message to themselves.
func (n *node) bystanders() (served func()) {
	clients := map[string]*testbed.Client{}
	for path, connect := range paths {
		clients[path] = testbed.Connect(n.t, n.Addr, connect(packet.V311, path+"-bystander"))
		clients[path].Subscribe(1, path)
	}
	return func() {
		n.t.Helper()
		for path, client := range clients {
			client.Publish(path, 1, "small")
			client.Receive("small")
		}
	}
}

// sleepers leaves so many sessions that are subscribed to "all".
func (n *node) sleepers(count int) (connects []packet.Connect) {
	for i := range count {
		connects = append(connects, probe.Persistent(packet.V311, fmt.Sprint("sleeper-", i)))
		device := testbed.Connect(n.t, n.Addr, connects[i])
		device.Subscribe(1, "all")
		device.Raw.Disconnect()
	}
	return connects
}

func (n *node) atBroker() *testbed.Client {
	return testbed.Connect(n.t, n.broker.Addr, probe.Clean(packet.V311, "application"))
}

// dial returns a connection that nothing reads.
func (n *node) dial() net.Conn {
	conn, err := new(net.Dialer).DialContext(n.t.Context(), "tcp", n.Addr)
	testbed.Must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	return conn
}
