// Package cluster_test drives three mqttwall processes on one PostgreSQL, behind HAProxy.
package cluster_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/clusterrig"
	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestMain(m *testing.M) { testca.Main(m) }

const (
	// shortLease is for the node that a test fells. It is the default, since on a busy machine
	// a shorter one runs out unprovoked. The others have one that outlasts any test, so that
	// an expiry cannot stand in for a hand-over.
	shortLease = 10 * time.Second
	longLease  = 10 * time.Minute

	user, password = "ann", "right"
)

// scenarios runs tests side by side, each on a database of its own in one server.
func scenarios(t *testing.T, tests map[string]func(*testing.T, *scene)) {
	t.Parallel()
	server := pgtest.Start(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newScene(t, server))
		})
	}
}

// scene is a cluster in front of a broker with no queue, so that whatever is kept, mqttwall kept.
type scene struct {
	t        testing.TB
	server   *pgrig.Server
	database clusterrig.Database
	keyFile  string
	broker   *lenient.Server
	nodes    []*node
	front    string // the balancer's address
}

type node struct {
	*testbed.Wall
	name string
	// wire is its way to the database.
	wire *rig.Forwarder
}

func newScene(t testing.TB, server *pgrig.Server) *scene {
	return &scene{
		t: t, server: server, database: clusterrig.Database(pgtest.Database(t, server)), keyFile: filepath.Join(t.TempDir(), "store.key"),
		broker: startBroker(t),
	}
}

func startBroker(t testing.TB) *lenient.Server {
	return testbed.StartLenient(t, lenient.Options{Faults: lenient.WolfMQTT(), Users: map[string]string{user: password}})
}

// start runs three nodes, the first with the given lease, and the balancer. At
// the test's end it checks that no session ever had two writers.
func (s *scene) start(firstLease time.Duration, config string) (a, b, c *node) {
	s.t.Helper()
	var addrs []string
	for _, lease := range []time.Duration{firstLease, longLease, longLease} {
		n := s.newNode()
		n.Configure(n.Config(s.broker.Addr(), "profile = 'wolfmqtt-2.0'\n"+config+"\n"+s.storeTable(n, lease)))
		n.start()
		addrs = append(addrs, n.Addr)
	}
	s.front = testbed.Addr(s.t)
	s.balance(s.front, addrs)
	testbed.Must(s.t, s.database.WatchWriters())
	s.t.Cleanup(func() {
		if _, faults, err := s.database.Writers(); err != nil || len(faults) > 0 {
			s.t.Errorf("the record of writers has %q (error: %v)", faults, err)
		}
	})
	return s.nodes[0], s.nodes[1], s.nodes[2]
}

func (s *scene) newNode() *node {
	n := &node{wire: testbed.Forward(s.t, s.server.Addr()), Wall: testbed.NewWall(s.t), name: fmt.Sprint("node", len(s.nodes))}
	s.nodes = append(s.nodes, n)
	return n
}

func (n *node) start() {
	n.Start()
	n.WaitLog("listening")
}

func (s *scene) storeTable(n *node, lease time.Duration) string {
	return s.storeTableVia(n.wire.Addr(), n, lease)
}

func (s *scene) storeTableVia(addr string, n *node, lease time.Duration) string {
	table, err := s.database.StoreTable(n.name, addr, s.keyFile, lease)
	testbed.Must(s.t, err)
	return table
}

func (s *scene) balance(addr string, nodes []string) {
	s.t.Helper()
	testbed.Need(s.t, "haproxy")
	balancer, err := clusterrig.Balancer(s.t.TempDir(), addr, nodes)
	testbed.Must(s.t, err)
	testbed.StartProcess(s.t, balancer.Listens, balancer.Command...)
}

func (s *scene) query(sql string, args ...any) []string {
	s.t.Helper()
	rows, err := s.database.Query(sql, args...)
	testbed.Must(s.t, err)
	return rows
}

// nodeOf returns the name of the node that has a session, or nothing.
func (s *scene) nodeOf(clientID string) string {
	s.t.Helper()
	return append(s.query(`SELECT split_part(node, '#', 1) FROM mqttwall_sessions s JOIN mqttwall_leases l ON l.id = s.owner
		WHERE client_id = $1`, []byte(clientID)), "")[0]
}

func (s *scene) wantMeterOn(n *node) {
	s.t.Helper()
	if name := s.nodeOf("meter"); name != n.name {
		s.t.Fatalf("the meter's session is with %q, want %s", name, n.name)
	}
}

// count returns how many packets of these types the broker has had under a client id.
func (s *scene) count(clientID string, types ...packet.Type) (n int) {
	for _, f := range s.broker.Received(types...) {
		if f.ClientID == clientID || string(f.Connect.ClientID) == clientID {
			n++
		}
	}
	return n
}

// waitRelinked waits until the broker has had the link's filter for the second time.
func (s *scene) waitRelinked(clientID string) {
	s.t.Helper()
	testbed.Eventually(s.t, "the link of "+clientID, func() bool {
		return s.count(clientID, packet.SUBSCRIBE) >= 2 && s.broker.Session(clientID).Connected
	})
}

// queue publishes to a device's own topic, and waits until mqttwall has stored it all.
func (s *scene) queue(clientID string, qos packet.QoS, payloads ...string) {
	s.t.Helper()
	want := s.count(clientID, packet.PUBACK, packet.PUBCOMP) + len(payloads)
	for _, payload := range payloads {
		s.broker.Inject(probe.Message(clientID, qos, payload))
	}
	testbed.Eventually(s.t, "the link's acknowledgements", func() bool { return s.count(clientID, packet.PUBACK, packet.PUBCOMP) >= want })
}

func held(v packet.Version, clientID string) packet.Connect {
	return probe.Login(probe.Persistent(v, clientID), user, password)
}

func clean(clientID string) packet.Connect {
	return probe.Login(probe.Clean(packet.V311, clientID), user, password)
}

// withWill leaves the client's id on the topic "wills".
func withWill(connect packet.Connect) packet.Connect {
	connect.Will = &packet.Will{QoS: 1, Topic: []byte("wills"), Payload: connect.ClientID}
	return connect
}

// subscribe starts a session that is subscribed to its own client id.
func (s *scene) subscribe(addr string, connect packet.Connect) *testbed.Client {
	s.t.Helper()
	device := testbed.Connect(s.t, addr, connect)
	if codes := device.Subscribe(2, string(connect.ClientID)); codes[0].Failed() {
		s.t.Fatalf("the SUBACK has %v", codes)
	}
	return device
}

func (s *scene) wantRefusal(addr string, connect packet.Connect, want packet.Code) {
	s.t.Helper()
	if connack, err := testbed.Dial(s.t, addr).Raw.Connect(connect); packet.ConnackCode(packet.V5, connack.Code) != want {
		s.t.Fatalf("the CONNECT gave %v, want %v", err, want)
	}
}

// wantGoodbye requires that a 5.0 device is closed for this reason, and had nothing acknowledged before.
func (s *scene) wantGoodbye(device *testbed.Client, code packet.Code) {
	s.t.Helper()
	frames := device.ExpectClose()
	if len(frames) != 1 || !slices.ContainsFunc(frames, probe.OfType(packet.DISCONNECT)) || frames[0].Disconnect.Code != code {
		s.t.Fatalf("the device got %v, want only DISCONNECT %v", frames, code)
	}
}

func numbers(n int) (payloads []string) {
	for i := range n {
		payloads = append(payloads, strconv.Itoa(i))
	}
	return payloads
}

func reading(qos packet.QoS, id packet.ID, payload string) *packet.Publish {
	message := probe.Message("readings", qos, payload)
	message.ID = id
	return &message
}
