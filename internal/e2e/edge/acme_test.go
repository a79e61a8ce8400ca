package edge_test

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store/postgres/pgtest"
	"github.com/mqttwall/mqttwall/internal/testbed"
	"github.com/mqttwall/mqttwall/internal/testca"
)

func waitForCertificate(t *testing.T, addr string, cfg *tls.Config) {
	t.Helper()
	testbed.Eventually(t, "a certificate", func() bool {
		conn, err := (&tls.Dialer{Config: cfg}).DialContext(t.Context(), "tcp", addr)
		return err == nil && conn.Close() == nil
	})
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
