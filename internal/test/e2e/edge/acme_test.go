package edge_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func waitForCertificate(t *testing.T, addr string, cfg *tls.Config) {
	t.Helper()
	testbed.Eventually(t, "a certificate", func() bool {
		conn, err := (&tls.Dialer{Config: cfg}).DialContext(t.Context(), "tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

// accepting takes the server's certificate if accept does. It checks no chain, as a certificate
// that lasts seconds may expire on the way.
func accepting(name string, accept func(*x509.Certificate) bool) *tls.Config {
	return &tls.Config{ServerName: name, InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if !accept(state.PeerCertificates[0]) {
			return errors.New("another certificate is awaited")
		}
		return nil
	}}
}

// The regular look at certificates comes once a minute. A domain that a reload brings back is
// looked at at once, so that is how this test has its stored certificate renewed.
func TestClientsStayConnectedThroughARenewal(t *testing.T) {
	t.Parallel()
	const domain = "renewed.example.test"
	ca, broker, w := testca.StartACME(t, testca.ACMEOptions{Lifetime: 4 * time.Second}), openBroker(t), testbed.NewWall(t)
	serving := func(domain string) string {
		return listener("mqtts", w.Addr) + fmt.Sprintf("[listener.tls]\ndomains = [%q]\n", domain) + upstream("main", broker.Addr) +
			ca.TOML() + fmt.Sprintf("challenge = 'http-01'\nhttp_listen = %q\nkey_types = ['ecdsa']\n", ca.HTTPAddr)
	}
	run(w, serving(domain))
	var expires time.Time
	waitForCertificate(t, w.Addr, accepting(domain, func(c *x509.Certificate) bool { expires = c.NotAfter; return true }))
	trusting := accepting(domain, func(*x509.Certificate) bool { return true })
	relayed := testbed.ConnectPaho(t, w.Addr, testbed.PahoOptions{ClientID: "relayed", TLS: trusting})
	held := testbed.ConnectPaho(t, w.Addr, testbed.PahoOptions{ClientID: "held", TLS: trusting, Persistent: true})
	held.Subscribe("t", 1)

	w.Reload(serving("other.example.test"))
	testbed.Eventually(t, "the certificate's end", func() bool { return time.Now().After(expires.Add(time.Second)) })
	w.Reload(serving(domain))
	waitForCertificate(t, w.Addr, accepting(domain, func(c *x509.Certificate) bool {
		return c.VerifyHostname(domain) == nil && c.NotAfter.After(expires)
	}))
	relayed.Publish("t", 1, "still here")
	held.Expect("still here")
}

// Only the second node wants an RSA certificate, and the CA can reach only the
// first. They are processes apart, so the challenge has to pass through the database.
func TestOneNodeOrdersAndAnotherAnswersTheChallenge(t *testing.T) {
	t.Parallel()
	const domain = "mqtt.example.test"
	database := pgtest.Start(t)
	for _, challenge := range []string{"http-01", "tls-alpn-01"} {
		t.Run(challenge, func(t *testing.T) {
			t.Parallel()
			ca, broker := testca.StartACME(t, testca.ACMEOptions{}), openBroker(t)
			store := fmt.Sprintf("[store]\nurl = %q\nkey_file = %q\n", pgtest.Database(t, database), filepath.Join(t.TempDir(), "store.key"))
			node := func(addr, httpAddr, keyType string) {
				w := testbed.NewWall(t)
				w.Listens = []string{addr}
				run(w, listener("mqtts", addr)+"[listener.tls]\ndomains = [\""+domain+"\"]\n"+upstream("main", broker.Addr)+store+ca.TOML()+
					fmt.Sprintf("challenge = %q\nhttp_listen = %q\ntls_alpn_port = %d\nkey_types = [%q]\n", challenge, httpAddr, testca.Port(addr), keyType))
			}
			watcher, modern, hidden := watch(t, broker.Addr), ca.ClientTLS(domain), testbed.Addr(t)
			node(ca.TLSAddr, ca.HTTPAddr, "ecdsa")
			waitForCertificate(t, ca.TLSAddr, modern)
			node(hidden, testbed.Addr(t), "rsa")
			waitForCertificate(t, hidden, testca.RSAOnly(modern))
			publishOnce(t, ca.TLSAddr, testbed.PahoOptions{ClientID: "modern", TLS: modern})
			publishOnce(t, hidden, testbed.PahoOptions{ClientID: "old", TLS: testca.RSAOnly(modern)})
			watcher.Expect("modern", "old")
		})
	}
}
