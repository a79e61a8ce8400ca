package cluster_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store/postgres"
	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func TestSharedSecrets(t *testing.T) {
	scenarios(t, map[string]func(*testing.T, *scene){
		"a node with another key, or none, refuses to start": anotherKey,
		"one node orders by http-01 and all serve":           func(t *testing.T, s *scene) { oneOrders(t, s, "http-01") },
		"one node orders by tls-alpn-01 and all serve":       func(t *testing.T, s *scene) { oneOrders(t, s, "tls-alpn-01") },
	})
}

func anotherKey(t *testing.T, s *scene) {
	s.start(longLease, "")
	s.keyFile = filepath.Join(t.TempDir(), "other.key")
	n := s.newNode()
	n.Configure(n.Config(s.broker.Addr(), s.storeTable(n, longLease)))
	for _, complaint := range []string{"is missing; copy it from a node that has it", "all nodes need the same key file"} {
		if err := n.Process.Process.Start(); err == nil || !strings.Contains(n.Log(), complaint) {
			t.Fatalf("the start gave %v, and the log lacks %q", err, complaint)
		}
		if _, err := os.Stat(s.keyFile); err != nil {
			testbed.Must(t, seal.New().Save(s.keyFile))
		}
	}
}

// The CA validates three times, through the balancer, which takes the nodes in
// turn: so each of them has to answer for the one that orders.
func oneOrders(t *testing.T, s *scene, challenge string) {
	const domain = "mqtt.example.test"
	ca := testca.StartACME(t, testca.ACMEOptions{})
	var secure, plain, configs []string
	for range 3 {
		n, httpAddr := s.newNode(), testbed.Addr(t)
		secure, plain = append(secure, n.Addr), append(plain, httpAddr)
		common := fmt.Sprintf("[[upstream]]\nurl = 'mqtt://%s'\n%s%schallenge = %q\nhttp_listen = %q\ntls_alpn_port = %d\nkey_types = ['ecdsa']\n",
			s.broker.Addr(), s.storeTable(n, longLease), ca.TOML(), challenge, httpAddr, testca.Port(n.Addr))
		configs = append(configs, fmt.Sprintf("[[listener]]\nurl = 'mqtts://%s'\n[listener.tls]\ndomains = [%q]\n", n.Addr, domain)+common)
	}
	s.balance(ca.TLSAddr, secure)
	s.balance(ca.HTTPAddr, plain)
	letOrder := s.holdOrders(domain)
	for i, n := range s.nodes {
		n.Configure(configs[i])
		n.start()
	}
	letOrder()

	serials := map[string]bool{}
	for _, n := range s.nodes {
		testbed.Eventually(t, "the certificate of "+n.name, func() bool {
			conn, err := (&tls.Dialer{Config: ca.ClientTLS(domain)}).DialContext(t.Context(), "tcp", n.Addr)
			if secured, ok := conn.(*tls.Conn); ok && err == nil {
				serials[secured.ConnectionState().PeerCertificates[0].SerialNumber.String()] = true
				return conn.Close() == nil
			}
			return false
		})
	}
	if orders := ca.Orders.Load(); orders != 1 || len(serials) != 1 {
		t.Errorf("the nodes made %d orders, and serve %d certificates", orders, len(serials))
	}
	testbed.ConnectPaho(t, ca.TLSAddr, testbed.PahoOptions{
		ClientID: "meter", Username: user, Password: password, Persistent: true, TLS: ca.ClientTLS(domain),
	}).Publish("readings", 1, "over TLS")
	testbed.WaitRouted(t, s.broker, "readings", "over TLS")

	keys := s.query(`SELECT name FROM mqttwall_files WHERE name LIKE '%.key'`)
	exposed := s.query(`SELECT name FROM mqttwall_files WHERE position('PRIVATE KEY' IN sealed) > 0
		UNION ALL SELECT key::text FROM mqttwall_rows WHERE position('password' IN value) > 0`)
	if len(keys) != 2 || len(exposed) > 0 {
		t.Errorf("the database has the keys %q, and %q in the clear", keys, exposed)
	}
}

// holdOrders takes certmagic's lock on a domain, so that all nodes can start before one orders.
func (s *scene) holdOrders(domain string) (undo func()) {
	db, err := postgres.Open(s.t.Context(), postgres.Options{URL: string(s.database), KeyFile: s.keyFile, Lease: longLease})
	testbed.Must(s.t, err)
	s.t.Cleanup(func() { _ = db.Close() })
	storage, lock := db.Certificates(), "issue_cert_"+domain
	testbed.Must(s.t, storage.Lock(s.t.Context(), lock))
	return func() { testbed.Must(s.t, storage.Unlock(s.t.Context(), lock)) }
}
