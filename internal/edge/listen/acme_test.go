package listen_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/mqttwall/mqttwall/internal/edge/certs"
	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

// Each test has a domain of its own, as certmagic keeps challenges and renewals
// by name for the whole process.

const ecdsaOnly = "key_types = [\"ecdsa\"]\n"

func acmeListener(addr string, domains ...string) string {
	return fmt.Sprintf("[[listener]]\nurl = \"mqtts://%s\"\n[listener.tls]\ndomains = [\"%s\"]\n", addr, strings.Join(domains, `", "`))
}

func overHTTP(ca *testca.ACME, domains ...string) string {
	return acmeListener("127.0.0.1:0", domains...) + ca.TOML() + fmt.Sprintf("http_listen = %q\n", ca.HTTPAddr)
}

func tlsALPNPort(addr string) string { return fmt.Sprintf("tls_alpn_port = %d\n", testca.Port(addr)) }

func (e *edge) waitCertificates(n int) {
	e.t.Helper()
	testbed.Eventually(e.t, fmt.Sprint(n, " certificates"), func() bool { return len(e.Certificates()) == n })
}

func TestHTTP01GivesCertificatesThatOldFirmwareCanUse(t *testing.T) {
	t.Parallel()
	const domain = "http.example.test"
	ca := testca.StartACME(t, testca.ACMEOptions{})
	e := start(t, overHTTP(ca, domain))
	e.waitCertificates(2)
	testbed.Must(t, e.Ready())
	client := ca.ClientTLS(domain)
	for name, tc := range map[string]struct {
		cfg  *tls.Config
		want x509.PublicKeyAlgorithm
	}{
		"modern":           {client, x509.ECDSA},
		"RSA only":         {testca.RSAOnly(client), x509.RSA},
		"no SNI":           {asking(client, "", domain), x509.ECDSA},
		"no SNI, RSA only": {testca.RSAOnly(asking(client, "", domain)), x509.RSA},
		"unknown name":     {asking(client, "other.example.test", domain), x509.ECDSA},
		"underscore":       {asking(client, "my_broker.example.test", domain), x509.ECDSA},
		"ALPN mqtt":        {with(client, func(c *tls.Config) { c.NextProtos = []string{"mqtt"} }), x509.ECDSA},
		"ALPN of AWS":      {with(client, func(c *tls.Config) { c.NextProtos = []string{"x-amzn-mqtt-ca"} }), x509.ECDSA},
	} {
		conn, err := e.tryTLS(tc.cfg)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := conn.ConnectionState().PeerCertificates[0].PublicKeyAlgorithm; got != tc.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
	for i, info := range e.Certificates() {
		if info.Source != "acme" || info.KeyType != []string{"ecdsa", "rsa"}[i] || !slices.Equal(info.Names, []string{domain}) || time.Until(info.NotAfter) < 89*24*time.Hour {
			t.Errorf("certificate %d: %+v", i, info)
		}
	}
}

func TestTLSALPN01IsNoWayAroundClientCertificates(t *testing.T) {
	t.Parallel()
	const domain = "alpn.example.test"
	ca, devices := testca.StartACME(t, testca.ACMEOptions{}), testca.New(t, "devices")
	e := start(t, acmeListener(ca.TLSAddr, domain)+fmt.Sprintf("client_ca_file = %q\n", devices.CertFile)+ca.TOML()+tlsALPNPort(ca.TLSAddr)+ecdsaOnly)
	e.waitCertificates(1)
	if len(e.audited()) > 0 {
		t.Errorf("the CA's visits were audited: %+v", e.audited())
	}
	// With a challenge pending, as another node would have stored it, the handshake succeeds.
	accounts, err := filepath.Glob(filepath.Join(e.dir, "data", "acme", "acme", "*"))
	testbed.Must(t, err)
	tokens := filepath.Join(accounts[0], "challenge_tokens")
	testbed.Must(t, os.MkdirAll(tokens, 0o700))
	testbed.WriteFile(t, tokens, domain+".json", `{"type":"tls-alpn-01","keyAuthorization":"a.b","identifier":{"type":"dns","value":"`+domain+`"}}`)

	stranger := with(ca.ClientTLS(domain), func(c *tls.Config) {
		c.InsecureSkipVerify, c.ClientSessionCache = true, tls.NewLRUClientSessionCache(4)
	})
	conn, err := e.tryTLS(with(stranger, func(c *tls.Config) { c.NextProtos = []string{certs.ChallengeProtocol} }))
	if state := conn.ConnectionState(); err == nil || !state.HandshakeComplete || state.NegotiatedProtocol != certs.ChallengeProtocol {
		t.Fatalf("want a finished handshake and then a close; got %v, protocol %q", err, state.NegotiatedProtocol)
	}
	for _, protocols := range [][]string{nil, {certs.ChallengeProtocol, "mqtt"}, {"mqtt", certs.ChallengeProtocol}, {certs.ChallengeProtocol, certs.ChallengeProtocol}} {
		e.refuses(with(stranger, func(c *tls.Config) { c.NextProtos = protocols }))
	}
	e.refuses(with(stranger, func(c *tls.Config) { c.ServerName, c.NextProtos = "", []string{certs.ChallengeProtocol} }))
	if n := len(e.conns()); n > 0 {
		t.Fatalf("%d strangers reached the handler", n)
	}
	e.served(with(ca.ClientTLS(domain), func(c *tls.Config) { c.Certificates = []tls.Certificate{*devices.Client("d1").Certificate} }))
}

func TestDNS01ByUpdateGivesAWildcard(t *testing.T) {
	t.Parallel()
	ca := testca.StartACME(t, testca.ACMEOptions{})
	e := start(t, acmeListener("127.0.0.1:0", "*.update.example.test")+ca.TOML()+ecdsaOnly+ca.DNS.TOML())
	e.waitCertificates(1)
	e.served(ca.ClientTLS("any.update.example.test"))
	if updates, left := ca.DNS.Records(); updates != 2 || left != 0 {
		t.Errorf("%d updates left %d records; want one to add and one to remove", updates, left)
	}
}

func TestDNS01ByCommand(t *testing.T) {
	t.Parallel()
	const domain = "hook.example.test"
	ca, zone := testca.StartACME(t, testca.ACMEOptions{}), t.TempDir()
	hook := testbed.WriteFile(t, t.TempDir(), "hook.sh", `case $2 in present) printf %s "$4" >"$1/${3}txt";; cleanup) rm "$1/${3}txt";; esac`)
	ca.DNS.AlsoServe(func(name string) []string {
		text, _ := os.ReadFile(filepath.Join(zone, name+"txt"))
		return strings.Fields(string(text))
	})
	e := start(t, acmeListener("127.0.0.1:0", domain)+ca.TOML()+ecdsaOnly+
		fmt.Sprintf("[acme.dns]\ncommand = [%q, %q, %q]\nresolvers = [%q]\n", testbed.Need(t, "sh"), hook, zone, ca.DNS.Addr))
	e.waitCertificates(1)
	e.served(ca.ClientTLS(domain))
	if left, err := os.ReadDir(zone); err != nil || len(left) > 0 {
		t.Errorf("records left: %v, %v", left, err)
	}
}

func TestFailedOrdersAreExplained(t *testing.T) {
	t.Parallel()
	const domain = "failing.example.test"
	for want, toml := range map[string]func(*testca.ACME) string{
		// The CA dials another port, which also shows that it validates.
		"acme:error:connection": func(ca *testca.ACME) string {
			return acmeListener("127.0.0.1:0", "port."+domain) + ca.TOML() + fmt.Sprintf("http_listen = %q\n", testbed.Addr(t))
		},
		"NOTAUTH; check the TSIG key": func(ca *testca.ACME) string {
			return acmeListener("127.0.0.1:0", "key."+domain) + ca.TOML() + strings.Replace(ca.DNS.TOML(), testca.TSIGSecret, "d3Jvbmc=", 1)
		},
	} {
		e := start(t, toml(testca.StartACME(t, testca.ACMEOptions{})))
		e.waitLog(want)
		if e.Ready() == nil {
			t.Error("ready without a certificate")
		}
		e.refuses(testca.Trusting())
		e.waitAudit("handshake.tls", "no certificate yet")
	}
}

func TestExternalAccountBinding(t *testing.T) {
	t.Parallel()
	ca := testca.StartACME(t, testca.ACMEOptions{RequireEAB: true})
	unbound := start(t, overHTTP(ca, "eab.example.test")+ecdsaOnly)
	unbound.waitLog("externalAccountRequired")
	unbound.Close()
	start(t, overHTTP(ca, "eab.example.test")+ecdsaOnly+fmt.Sprintf("eab_key_id = %q\neab_key = %q\n", testca.EABKeyID, testca.EABKey+"=")).waitCertificates(1)
}

func TestRenewalKeepsClientsConnected(t *testing.T) {
	t.Parallel()
	for _, reuse := range []bool{false, true} {
		t.Run(fmt.Sprint("reuse_key=", reuse), func(t *testing.T) {
			t.Parallel()
			domain := fmt.Sprintf("renew-%t.example.test", reuse)
			ca := testca.StartACME(t, testca.ACMEOptions{Lifetime: 4 * time.Second})
			e := startIn(t, t.TempDir(), overHTTP(ca, domain)+fmt.Sprintf("reuse_key = %t\n", reuse), listen.Options{RenewCheck: 200 * time.Millisecond})
			e.waitCertificates(2)
			// On a busy machine so short a certificate may expire before it is verified.
			client := with(ca.ClientTLS(domain), func(c *tls.Config) { c.InsecureSkipVerify = true })
			// A client that took both types would then be given the other one.
			ecdsaOnly := with(client.Clone(), func(c *tls.Config) {
				c.MaxVersion, c.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}
			})
			for _, cfg := range []*tls.Config{ecdsaOnly, testca.RSAOnly(client)} {
				conn, err := e.tryTLS(cfg)
				testbed.Must(t, err)
				first := conn.ConnectionState().PeerCertificates[0]
				testbed.Eventually(t, "a renewal", func() bool {
					return slices.ContainsFunc(e.Certificates(), func(c certs.Info) bool {
						return strings.EqualFold(c.KeyType, first.PublicKeyAlgorithm.String()) && c.NotAfter.After(first.NotAfter)
					})
				})
				next := e.served(cfg)
				if same := bytes.Equal(next.RawSubjectPublicKeyInfo, first.RawSubjectPublicKeyInfo); next.Equal(first) || same != reuse {
					t.Errorf("%s: same certificate: %t, same key: %t", first.PublicKeyAlgorithm, next.Equal(first), same)
				}
				testbed.Must(t, ping(conn))
			}
		})
	}
}

// The interval is longer than the test may take, so it cannot be what renews.
func TestShortCertificatesOfBothKindsAreRenewedAtTheirOwnPace(t *testing.T) {
	t.Parallel()
	ca := testca.StartACME(t, testca.ACMEOptions{Lifetime: 3 * time.Second})
	e := startIn(t, t.TempDir(), overHTTP(ca, "short.example.test"), listen.Options{RenewCheck: time.Hour})
	serials := map[string]map[string]bool{"ecdsa": {}, "rsa": {}}
	testbed.Eventually(t, "two renewals of each", func() bool {
		for _, c := range e.Certificates() {
			serials[c.KeyType][c.Serial] = true
		}
		return len(serials["ecdsa"]) > 2 && len(serials["rsa"]) > 2
	})
}

func TestOutageOfTheCAStopsNoStart(t *testing.T) {
	t.Parallel()
	const domain = "outage.example.test"
	ca := testca.StartACME(t, testca.ACMEOptions{})
	toml := overHTTP(ca, domain) + ecdsaOnly
	first := start(t, toml)
	first.waitCertificates(1)
	first.Close()
	ca.Down.Store(true)
	// With so long an interval the stored certificate counts as due.
	second := startIn(t, first.dir, toml, listen.Options{RenewCheck: 30 * 24 * time.Hour})
	testbed.Must(t, second.Ready())
	second.served(ca.ClientTLS(domain))
}

func TestReloadAddsAndRemovesDomains(t *testing.T) {
	t.Parallel()
	ca := testca.StartACME(t, testca.ACMEOptions{})
	e := start(t, overHTTP(ca, "old.example.test")+ecdsaOnly)
	e.waitCertificates(1)
	testbed.Must(t, e.Reload(e.parse(overHTTP(ca, "old.example.test", "new.example.test")+ecdsaOnly)))
	e.served(ca.ClientTLS("old.example.test"))
	e.waitCertificates(2)
	e.served(ca.ClientTLS("new.example.test"))
	testbed.Must(t, e.Reload(e.parse(overHTTP(ca, "new.example.test")+ecdsaOnly)))
	e.served(asking(ca.ClientTLS(""), "old.example.test", "new.example.test"))
	if n := ca.Orders.Load(); n != 2 {
		t.Errorf("%d orders for two domains", n)
	}
}

func TestReloadDoesNotSwitchACMEOn(t *testing.T) {
	t.Parallel()
	e, ca := start(t, plainListener), testca.StartACME(t, testca.ACMEOptions{})
	if err := e.Reload(e.parse(overHTTP(ca, "late.example.test"))); err == nil || !strings.Contains(err.Error(), "needs a restart") {
		t.Errorf("got %v", err)
	}
	testbed.Must(t, ping(dial(t, e.addr())))
}

func TestNodesThatShareStorageOrderOnce(t *testing.T) {
	t.Parallel()
	const domain = "cluster.example.test"
	ca := testca.StartACME(t, testca.ACMEOptions{})
	shared := listen.Options{CertStorage: &certmagic.FileStorage{Path: t.TempDir()}}
	// The CA can reach only the first node.
	nodes := []*edge{startIn(t, t.TempDir(), overHTTP(ca, domain), shared)}
	elsewhere := strings.Replace(overHTTP(ca, domain), ca.HTTPAddr, testbed.Addr(t), 1)
	nodes = append(nodes, startIn(t, t.TempDir(), elsewhere, shared))
	for _, node := range nodes {
		node.waitCertificates(2)
	}
	if !nodes[0].served(ca.ClientTLS(domain)).Equal(nodes[1].served(ca.ClientTLS(domain))) || ca.Orders.Load() != 2 {
		t.Errorf("the nodes serve different certificates, or made %d orders for two key types", ca.Orders.Load())
	}
}

func TestBusyChallengePortIsExplained(t *testing.T) {
	t.Parallel()
	ca := testca.StartACME(t, testca.ACMEOptions{})
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", ca.HTTPAddr)
	testbed.Must(t, err)
	defer func() { _ = taken.Close() }()
	e := &edge{t: t, dir: t.TempDir()}
	if _, err := listen.Open(e.parse(overHTTP(ca, "busy.example.test")), listen.Options{}); err == nil || !strings.Contains(err.Error(), "cannot answer the ACME challenge http-01") {
		t.Errorf("got %v", err)
	}
}
