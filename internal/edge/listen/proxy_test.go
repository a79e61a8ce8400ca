package listen_test

import (
	"cmp"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

const (
	behindBalancer = "proxy_from = [\"127.0.0.0/8\"]\n"
	v1Header       = "PROXY TCP4 192.0.2.7 198.51.100.1 5000 1883\r\n"
	v2Signature    = "\r\n\r\n\x00\r\nQUIT\n"
	v2Header       = v2Signature + "\x21\x11\x00\x0c\xc0\x00\x02\x07\xc6\x33\x64\x01\x13\x88\x07\x5b"
)

func TestProxyHeaderGivesTheTrueAddressAndTheBareSocket(t *testing.T) {
	t.Parallel()
	e := start(t, plainListener+behindBalancer)
	for header, want := range map[string]string{
		v1Header: "192.0.2.7:5000",
		v2Header: "192.0.2.7:5000",
		"PROXY TCP6 2001:db8::7 2001:db8::1 5000 1883\r\n": "[2001:db8::7]:5000",
		"PROXY UNKNOWN\r\n":                          "",
		strings.Replace(v2Header, "\x21", "\x20", 1): "", // LOCAL
	} {
		for _, piece := range []int{1, 200} {
			conn := dial(t, e.addr())
			for rest := header + pingreq; rest != ""; rest = rest[min(piece, len(rest)):] {
				send(t, conn, rest[:min(piece, len(rest))])
			}
			testbed.Must(t, expectPing(conn))
			got := e.last()
			if _, bare := got.Conn.(*net.TCPConn); !bare || got.Remote.String() != cmp.Or(want, conn.LocalAddr().String()) {
				t.Errorf("%q: got %s on a %T", header, got.Remote, got.Conn)
			}
		}
	}
}

func TestBalancerMustSendAValidHeader(t *testing.T) {
	t.Parallel()
	e := start(t, plainListener+behindBalancer)
	for sent, want := range map[string]string{
		pingreq:                             "sent no PROXY header",
		"PROXY " + strings.Repeat("x", 120): "107 bytes or less",
		"PROXY TCP4 a b 1 2\r\n":            "invalid address",
		v2Signature + "\x21\x11\xff\xff":    "above the limit",
	} {
		send(t, dial(t, e.addr()), sent)
		e.waitAudit("handshake.proxy", want)
	}
	if len(e.conns()) > 0 {
		t.Error("a connection got through")
	}
}

func TestProxyHeaderFromElsewhereIsNotBelieved(t *testing.T) {
	t.Parallel()
	e := start(t, plainListener+"proxy_from = [\"192.0.2.0/24\"]\n")
	conn, echoed := dial(t, e.addr()), make([]byte, len(v1Header))
	send(t, conn, v1Header)
	_, err := io.ReadFull(conn, echoed)
	testbed.Must(t, err)
	if e.last().Remote.String() != conn.LocalAddr().String() || string(echoed) != v1Header {
		t.Errorf("the handler saw %s and %q; want the socket's address, and the header left for the validator", e.last().Remote, echoed)
	}
}

func TestAdmitSeesTheTrueAddressBeforeTLS(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "root")
	e := startIn(t, t.TempDir(), tlsListener+behindBalancer+tlsTable(ca), listen.Options{
		Admit: func(_ string, remote netip.AddrPort) (func(), bool) {
			return nil, remote.Addr().String() == "192.0.2.7"
		},
	})
	for header, admitted := range map[string]bool{v2Header: true, strings.Replace(v1Header, "2.7", "2.8", 1): false} {
		raw := dial(t, e.addr())
		send(t, raw, header)
		if err := tls.Client(raw, asking(ca.ClientTLS(), "", "localhost")).HandshakeContext(t.Context()); (err == nil) != admitted {
			t.Errorf("%q: %v", header, err)
		}
	}
}
