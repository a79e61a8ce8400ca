package listen_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/rules"
)

func tlsTable(ca *testca.CA) string { return "[listener.tls]\n" + ca.Server(pki.ECDSA).TOML() }

func asksForCerts(caFile, crlFile string) string {
	return fmt.Sprintf("client_ca_file = %q\ncrl_file = %q\n", caFile, crlFile)
}

func TestCertificateIsChosenByWhatTheClientSupports(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	expired := ca.Issue(pki.LeafTemplate(x509.ExtKeyUsageServerAuth, -time.Hour, "other.test"), pki.ECDSA)
	first, rsa, other := ca.Server(pki.ECDSA), ca.Server(pki.RSA), ca.Server(pki.ECDSA, "other.test")
	more := "[[listener.tls.more_certs]]\n"
	e := start(t, tlsListener+"[listener.tls]\n"+first.TOML()+more+rsa.TOML()+more+expired.TOML()+more+other.TOML())
	client := ca.ClientTLS()
	for name, tc := range map[string]struct {
		cfg  *tls.Config
		want testca.Cert
	}{
		"no SNI":       {client, first},
		"RSA only":     {testca.RSAOnly(client), rsa},
		"by name":      {asking(client, "OTHER.test", "other.test"), other},
		"unknown name": {asking(client, "no_such.test", "localhost"), first},
	} {
		if !e.served(tc.cfg).Equal(tc.want.Leaf) {
			t.Errorf("%s: got another certificate", name)
		}
	}
	conn, err := e.tryTLS(with(client, func(c *tls.Config) { c.ServerName, c.NextProtos = "localhost", []string{"other", "mqtt"} }))
	testbed.Must(t, err)
	if got := conn.ConnectionState().NegotiatedProtocol; got != "mqtt" || e.last().SNI != "localhost" || !e.last().TLS || e.last().Cert != nil {
		t.Errorf("protocol %q, connection %+v", got, e.last())
	}
}

func TestChangedFilesArePickedUpOnceTheyAreWhole(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	old, next := ca.Server(pki.ECDSA), ca.Server(pki.ECDSA)
	e := start(t, tlsListener+"[listener.tls]\n"+old.TOML())
	conn, err := e.tryTLS(ca.ClientTLS())
	testbed.Must(t, err)
	testca.Replace(t, old.CertFile, testca.Concat(t, next.CertFile))
	e.waitLog("keeping the last good one")
	if !e.served(ca.ClientTLS()).Equal(old.Leaf) {
		t.Error("a certificate without its key displaced the old one")
	}
	testca.Replace(t, old.KeyFile, testca.Concat(t, next.KeyFile))
	e.waitLog("serving a new certificate")
	if !e.served(ca.ClientTLS()).Equal(next.Leaf) {
		t.Error("the old certificate is still served")
	}
	testbed.Must(t, ping(conn))
}

func TestLocalCAKeepsItsRoot(t *testing.T) {
	t.Parallel()
	toml := tlsListener + "[listener.tls]\nlocal_ca = true\n"
	first := start(t, toml)
	first.Close()
	dir := filepath.Join(first.dir, "data", "local-ca")
	roots, err := pki.LoadCertificates(filepath.Join(dir, "root.pem"))
	testbed.Must(t, err)
	e, client := startIn(t, first.dir, toml, listen.Options{}), testca.Trusting(roots...)
	if e.served(client).PublicKeyAlgorithm != x509.ECDSA || e.served(testca.RSAOnly(client)).PublicKeyAlgorithm != x509.RSA {
		t.Error("want ECDSA for modern clients and RSA for old ones")
	}
	key, err := os.Stat(filepath.Join(dir, "root.key"))
	testbed.Must(t, err)
	if key.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the key's mode is %s", key.Mode())
	}
}

func TestVersionsAndSuitesAreSettings(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	table := tlsListener + "[listener.tls]\n" + ca.Server(pki.RSA).TOML()
	tls10 := with(ca.ClientTLS(), func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS10, tls.VersionTLS10 })
	rsaExchange := with(testca.RSAOnly(ca.ClientTLS()), func(c *tls.Config) { c.CipherSuites = []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256} })
	e := start(t, table)
	e.refuses(tls10)
	e.refuses(rsaExchange)
	testbed.Must(t, e.Reload(e.parse(table+`min_version = "1.0"`)))
	e.served(tls10)
	testbed.Must(t, e.Reload(e.parse(table+`cipher_suites = ["TLS_RSA_WITH_AES_128_GCM_SHA256"]`)))
	e.served(rsaExchange)
	e.refuses(testca.RSAOnly(ca.ClientTLS()))
	testbed.Must(t, e.Reload(e.parse(table+`min_version = "1.3"`)))
	e.refuses(testca.RSAOnly(ca.ClientTLS()))
	e.served(ca.ClientTLS())
}

func TestFailedHandshakeIsAuditedWithTheClientHello(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	e := start(t, tlsListener+tlsTable(ca))
	testbed.Must(t, dial(t, e.addr()).Close()) // a balancer's health check

	conn, err := e.tryTLS(with(testca.RSAOnly(ca.ClientTLS()), func(c *tls.Config) { c.ServerName, c.NextProtos = "modem.test", []string{"mqtt"} }))
	if err == nil {
		t.Fatal("an RSA-only client took an ECDSA certificate")
	}
	r := e.waitAudit("handshake.tls", "no cipher suite supported", `server name "modem.test"`, "versions TLS 1.2;", `ALPN "mqtt"`, "suites c02f.")
	if r.Remote.String() != conn.LocalAddr().String() || r.Listener != "secure" {
		t.Errorf("record %+v", r)
	}
	e.refuses(testca.New(t, "another root").ClientTLS())
	e.waitAudit("handshake.tls", "remote error: tls: bad certificate", "no server name")
	send(t, dial(t, e.addr()), "\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a")
	e.waitAudit("handshake.tls", "MQTT CONNECT without TLS")
	if n := len(e.audited()); n != 3 {
		t.Errorf("%d records for three failures", n)
	}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	table := tlsListener + tlsTable(ca) + asksForCerts(ca.CertFile, ca.CRLFile)
	template := pki.LeafTemplate(x509.ExtKeyUsageClientAuth, time.Hour, "d1")
	template.Subject.Organization, template.DNSNames = []string{"Acme"}, []string{"d1.fleet.test"}
	template.EmailAddresses, template.URIs = []string{"d1@fleet.test"}, []*url.URL{{Scheme: "spiffe", Host: "fleet", Path: "/d1"}}
	device, forged := ca.ClientTLS(ca.Issue(template, pki.ECDSA)), ca.ClientTLS(testca.New(t, "root").Client("d1"))

	e := start(t, table)
	e.refuses(ca.ClientTLS())
	e.waitAudit("handshake.tls", "didn't provide a certificate")
	e.refuses(forged)
	e.waitAudit("handshake.tls", `the certificate of "CN=d1"`, "unknown authority")
	e.refuses(with(ca.ClientTLS(), func(c *tls.Config) { c.NextProtos = []string{"acme-tls/1"} }))
	for kind, want := range map[string]string{"cn": "d1", "subject": "CN=d1,O=Acme", "dns": "d1.fleet.test", "email": "d1@fleet.test", "uri": "spiffe://fleet/d1"} {
		testbed.Must(t, e.Reload(e.parse(table+fmt.Sprintf("client_name = %q\nclient_id_must_match = true\n", kind))))
		e.served(device)
		if c := e.last(); c.CertName != want || !c.AllowsClientID(want) || c.AllowsClientID("d2") || len(c.Cert.SANs) != 3 || len(c.Cert.Fingerprint) != 64 {
			t.Errorf("%s: name %q in %+v", kind, c.CertName, c.Cert)
		}
	}

	testbed.Must(t, e.Reload(e.parse(table+"client_auth = \"optional\"\nclient_id_must_match = true\n")))
	e.refuses(forged)
	e.served(ca.ClientTLS())
	if c := e.last(); c.Cert != nil || c.AllowsClientID("") || c.AllowsClientID("d1") {
		t.Errorf("a client without a certificate has %+v, or may pick an id", c.Cert)
	}
}

func TestRevocation(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	var told atomic.Int32
	e := startIn(t, t.TempDir(), tlsListener+tlsTable(ca)+asksForCerts(ca.CertFile, ca.CRLFile), listen.Options{Revoked: func() { told.Add(1) }})
	stolen := ca.Client("stolen")
	resuming := with(ca.ClientTLS(stolen), func(c *tls.Config) { c.ClientSessionCache = tls.NewLRUClientSessionCache(1) })
	e.served(resuming)
	conn, err := e.tryTLS(resuming)
	testbed.Must(t, err)
	client := rules.Client{Listener: "secure", Cert: e.last().Cert}
	if !conn.ConnectionState().DidResume || client.Cert == nil || e.IsRevoked(client) {
		t.Fatalf("resumed: %t, certificate: %+v", conn.ConnectionState().DidResume, client.Cert)
	}

	ca.Revoke(stolen)
	testbed.Eventually(t, "the callback", func() bool { return told.Load() == 1 })
	if !e.IsRevoked(client) || !e.IsRevoked(rules.Client{Listener: "renamed", Cert: client.Cert}) {
		t.Error("the live client does not count as revoked")
	}
	e.refuses(resuming)
	e.refuses(ca.ClientTLS(stolen))
	e.waitAudit("handshake.tls", `"CN=stolen"`, "is revoked")
	e.served(ca.ClientTLS(ca.Client("honest")))
	if e.IsRevoked(rules.Client{Listener: "secure", Cert: e.last().Cert}) || e.IsRevoked(rules.Client{Listener: "secure"}) {
		t.Error("an honest client counts as revoked")
	}

	// A list that another CA of the same name signed pardons no one.
	testca.Replace(t, ca.CRLFile, testca.Concat(t, testca.New(t, "root").CRLFile))
	e.waitLog("is not signed by a CA")
	e.refuses(ca.ClientTLS(stolen))
}

func TestRevokingAnIntermediateRevokesItsClients(t *testing.T) {
	t.Parallel()
	root := testca.New(t, "root")
	factory := root.Intermediate("factory")
	cas := testbed.WriteFile(t, t.TempDir(), "cas.pem", string(testca.Concat(t, root.CertFile, factory.CertFile)))
	toml := tlsListener + tlsTable(root) + asksForCerts(cas, root.CRLFile)
	e, device := start(t, toml), root.ClientTLS(factory.Client("d1"))
	e.served(device)
	root.Revoke(factory.Cert)
	testbed.Must(t, e.Reload(e.parse(toml)))
	if !e.IsRevoked(rules.Client{Listener: "secure", Cert: e.last().Cert}) {
		t.Error("the live client does not count as revoked")
	}
	e.refuses(device)
}

func TestSilentClientIsCutAtTheDeadline(t *testing.T) {
	t.Parallel()
	e := start(t, tlsListener+"handshake_timeout = \"50ms\"\n"+tlsTable(testca.New(t, "root")))
	if _, err := dial(t, e.addr()).Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("read: %v", err)
	}
	e.waitAudit("handshake.tls", "did not finish within 50ms")
}

// stalled sends a ClientHello, waits for the answer's first byte, and goes no further.
type stalled struct{ net.Conn }

func (s stalled) Read(p []byte) (int, error) {
	if _, err := s.Conn.Read(p[:1]); err != nil {
		return 0, err
	}
	return 0, io.ErrNoProgress
}

func TestHandshakesAreCapped(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	capped, table := tlsListener+"max_handshakes = 1\n", tlsTable(ca)
	e := start(t, capped+table)
	dial(t, e.addr()) // a silent connection takes no turn
	e.served(ca.ClientTLS())

	slow := dial(t, e.addr())
	err := tls.Client(stalled{slow}, asking(ca.ClientTLS(), "", "")).HandshakeContext(t.Context())
	if err == nil || !strings.Contains(err.Error(), io.ErrNoProgress.Error()) {
		t.Fatalf("the slow client got no answer: %v", err)
	}
	testbed.Must(t, e.Reload(e.parse(capped+"handshake_timeout = \"1s\"\n"+table)))
	e.refuses(ca.ClientTLS())
	e.waitAudit("handshake.tls", "max_handshakes")

	testbed.Must(t, e.Reload(e.parse(capped+table)))
	testbed.Must(t, slow.Close())
	e.served(ca.ClientTLS())
}
