//go:build unix

package cluster_test

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/clusterrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The first node's lease outlasts the failover, and the second's does not. When the primary dies, only
// the database has the orders for the sleepers, and what the second node's device has published.
func TestFailoverToASynchronousStandby(t *testing.T) {
	t.Parallel()
	ca, first := testca.New(t, "database"), pgtest.Start(t, "fsync=off")
	cert := ca.Server(pki.ECDSA)
	testbed.Must(t, first.ServeTLS(testca.Concat(t, cert.CertFile), testca.Concat(t, cert.KeyFile)))
	replication := testbed.Forward(t, first.Addr())
	second := pgtest.Standby(t, first, replication.Addr(), "fsync=off")
	testbed.Must(t, first.RequireStandby())

	// This broker sends again whatever mqttwall has not acknowledged, so every order must arrive.
	s := &scene{t: t, keyFile: filepath.Join(t.TempDir(), "store.key"), broker: testbed.StartLenient(t, lenient.Options{})}
	s.database = clusterrig.Database(strings.Replace(pgtest.Database(t, first),
		"sslmode=disable", "sslmode=verify-full&sslrootcert="+url.QueryEscape(ca.CertFile), 1))
	hosts, links := first.Addr()+","+second.Addr(), testbed.Forward(t, s.broker.Addr())
	a, b := &node{Wall: testbed.NewWall(t), name: "a"}, &node{Wall: testbed.NewWall(t), name: "b"}
	a.Configure(a.Config(s.broker.Addr(), "name = 'main'\n"+s.storeTableVia(hosts, a, longLease)))
	b.Configure(b.Config(links.Addr(), "name = 'main'\n"+s.storeTableVia(hosts, b, shortLease)))
	for _, n := range []*node{a, b} {
		n.start()
		for _, id := range []string{"meter-" + n.name, "sleeper-" + n.name} {
			device := testbed.Connect(t, n.Addr, held(packet.V5, id))
			device.Subscribe(2, "orders")
			device.Raw.Disconnect()
		}
	}
	patient, lapsed := startRegular(t, a.Addr, "meter-a"), startRegular(t, b.Addr, "meter-b")
	stopOrders := s.order("orders")
	awaitFlow(t, patient, lapsed)

	links.Refuse()
	backlog := lapsed.published.Load() + 4
	testbed.Eventually(t, "a backlog for the broker", func() bool { return lapsed.published.Load() >= backlog })
	replication.Freeze()
	for _, how := range []string{"cancel", "cancel", "terminate", "cancel", "cancel"} {
		s.interruptCommits(how, a, b)
	}
	testbed.Must(t, first.Crash())
	replication.Refuse()
	b.WaitAudit(leaseLost)
	testbed.Must(t, second.Promote())
	links.Restore()
	awaitFlow(t, patient, lapsed)

	testbed.Must(t, first.Follow(second.Addr()))
	testbed.Must(t, second.RequireStandby())
	testbed.Must(t, second.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'mqttwall'`))
	awaitFlow(t, patient, lapsed)
	if logins := patient.logins.Load(); logins != 1 {
		t.Errorf("the device on the node that kept its lease has connected %d times", logins)
	}
	// A new process has only what the database has, and meets the standby first.
	for _, n := range []*node{a, b} {
		n.Restart()
		awaitFlow(t, patient, lapsed)
	}

	orders := stopOrders()
	for _, r := range []*regular{patient, lapsed, startRegular(t, b.Addr, "sleeper-a"), startRegular(t, a.Addr, "sleeper-b")} {
		wantNumbered(t, r.id, orders, 0, r.arrivals)
	}
	for _, r := range []*regular{patient, lapsed} {
		r.quiet.Store(true)
		testbed.Eventually(t, "the last acknowledgement for "+r.id, r.done.Load)
		// Each of the link's breaks may repeat what it had in flight, as the fourth promise says.
		const breaks = 3
		wantNumbered(t, "the subscriber to "+r.id, int(r.published.Load()), breaks*upstream.DefaultLimits().MaxInflight,
			func() []string { return s.routed("from/" + r.id) })
	}
}

// interruptCommits cancels or terminates one commit of each node while it waits for the standby.
func (s *scene) interruptCommits(how string, nodes ...*node) {
	s.t.Helper()
	for _, n := range nodes {
		testbed.Eventually(s.t, "a commit of node "+n.name+" to wait for the standby", func() bool {
			// On a slow machine a lease can run out meanwhile, and its node then commits no more.
			return len(n.Audit(leaseLost)) > 0 || len(s.query(`SELECT pg_`+how+`_backend(pid)::text FROM pg_stat_activity
				WHERE wait_event = 'SyncRep' AND application_name = $1 AND query LIKE 'CALL mqttwall_commit%'`, n.name)) > 0
		})
	}
}
