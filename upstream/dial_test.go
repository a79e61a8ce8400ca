package upstream_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/upstream"
)

func TestEverySchemeCarriesMQTTAndEndsCleanly(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	secure := &tls.Config{
		Certificates: []tls.Certificate{*ca.Server(pki.ECDSA).Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: ca.ClientTLS().RootCAs,
	}
	for _, scheme := range []string{"mqtt", "mqtts", "ws", "wss"} {
		ended := make(chan error, 1)
		s := startServer(t, func(conn net.Conn) {
			var err error
			if scheme == "mqtts" || scheme == "wss" {
				conn = tls.Server(conn, secure)
			}
			if strings.HasPrefix(scheme, "ws") {
				conn, err = wsconn.Accept(conn, wsconn.Policy{Paths: []string{"/mqtt"}})
			}
			if err != nil {
				return
			}
			if echoed, err := io.Copy(conn, conn); echoed > 0 { // a probe sends nothing
				ended <- err
			}
		})
		targets := urls(scheme, s.addr)
		targets[0].Path = "/mqtt"
		conn := dial(t, newUpstream(t, upstream.Config{URLs: targets, TLS: ca.ClientTLS(ca.Client("wall"))}), upstream.Origin{})
		_, err := conn.Write([]byte{0xc0, 0})
		testbed.Must(t, err)
		_, err = io.ReadFull(conn, make([]byte, 2))
		testbed.Must(t, err)
		half, ok := conn.(interface{ CloseWrite() error })
		if !ok {
			t.Fatalf("%s: no CloseWrite on %T", scheme, conn)
		}
		testbed.Must(t, half.CloseWrite())
		if err := <-ended; err != nil {
			t.Errorf("%s: the broker saw %v", scheme, err)
		}
	}
}

func TestBrokerCertificateIsVerified(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	secure := &tls.Config{Certificates: []tls.Certificate{*ca.Server(pki.ECDSA, "broker.test").Certificate}}
	s := startServer(t, func(conn net.Conn) { drain(tls.Server(conn, secure)) })
	named, stranger := ca.ClientTLS(), testca.New(t, "other").ClientTLS()
	named.ServerName, stranger.ServerName = "broker.test", "broker.test"
	for want, cfg := range map[string]*tls.Config{"<nil>": named, "127.0.0.1 because": ca.ClientTLS(), "unknown authority": stranger} {
		conn, err := newUpstream(t, upstream.Config{URLs: urls("mqtts", s.addr), TLS: cfg}).Dial(t.Context(), upstream.Origin{})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		} else if err == nil {
			_ = conn.Close()
		}
	}
}

func TestSilentHandshakeTimesOutAndHidesTheQuery(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"mqtts", "ws"} {
		targets := urls(scheme, startServer(t, drain).addr)
		targets[0].RawQuery = "token=hunter2"
		u := newUpstream(t, upstream.Config{URLs: targets, DialTimeout: 50 * time.Millisecond})
		_, err := u.Dial(t.Context(), upstream.Origin{})
		if err == nil || u.Up() || strings.Contains(fmt.Sprint(err, u.Health()), "hunter2") {
			t.Errorf("%s: got %v, health %v", scheme, err, u.Health())
		}
	}
}

func TestProxyHeader(t *testing.T) {
	t.Parallel()
	v4, v6, local := netip.MustParseAddrPort("192.0.2.7:5000"), netip.MustParseAddrPort("[2001:db8::7]:5000"), netip.MustParseAddrPort("198.51.100.1:8883")
	for _, tc := range []struct {
		version byte
		origin  upstream.Origin
		want    string
	}{
		{1, upstream.Origin{Remote: v4, Local: local, CertName: "d1"}, `v1 192.0.2.7:5000 plain ""`},
		{2, upstream.Origin{Remote: v4, Local: local, CertName: "d1"}, `v2 192.0.2.7:5000 verified "d1"`},
		{2, upstream.Origin{Remote: v4, Local: local, TLS: true}, `v2 192.0.2.7:5000 TLS ""`},
		{1, upstream.Origin{Remote: v6, Local: local}, `v1 [2001:db8::7]:5000 plain ""`},
		{2, upstream.Origin{Remote: v6}, `v2 [2001:db8::7]:5000 plain ""`},
		{1, upstream.Origin{}, `v1 itself plain ""`},
		{2, upstream.Origin{}, `v2 itself plain ""`},
	} {
		s := startServer(t, func(conn net.Conn) { fmt.Fprint(conn, readHeader(conn)) })
		got, err := io.ReadAll(dial(t, newUpstream(t, upstream.Config{URLs: urls("mqtt", s.addr), ProxyProtocol: tc.version}), tc.origin))
		if string(got) != tc.want {
			t.Errorf("the broker read %s (%v), want %s", got, err, tc.want)
		}
	}
}

// mosquitto 2.1 hangs up on a header without addresses. It can be set to hang up on one without TLS,
// or without a certificate.
func TestProxyHeaderOfAProbe(t *testing.T) {
	t.Parallel()
	for version, want := range map[byte]string{1: `v1 itself plain ""`, 2: `v2 itself verified ""`} {
		read := make(chan string, 1)
		s := startServer(t, func(conn net.Conn) { read <- readHeader(conn) })
		newUpstream(t, upstream.Config{URLs: urls("mqtt", s.addr), ProxyProtocol: version, HealthCheck: upstream.CheckMQTT, HealthInterval: time.Hour})
		if got := <-read; got != want {
			t.Errorf("the broker read %s, want %s", got, want)
		}
	}
}

func readHeader(conn net.Conn) string {
	header, err := proxyproto.Read(bufio.NewReader(conn))
	if err != nil {
		return err.Error()
	}
	source := strings.Replace(fmt.Sprint(header.SourceAddr), conn.RemoteAddr().String(), "itself", 1)
	tlvs, _ := header.TLVs()
	ssl, _ := tlvparse.FindSSL(tlvs)
	name, _ := ssl.ClientCN()
	security := "plain"
	if ssl.ClientSSL() {
		security = "TLS"
	}
	if ssl.ClientSSL() && ssl.ClientCertSess() && ssl.Verified() {
		security = "verified"
	}
	return fmt.Sprintf("v%d %s %s %q", header.Version, source, security, name)
}
