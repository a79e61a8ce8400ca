package wire

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// kind is one way of serving a connection. The contract holds for all of them.
type kind struct {
	name      string
	portable  bool
	tls       uint16
	webSocket bool
}

var kinds = []kind{
	{"polled", false, 0, false},
	{"polled TLS 1.2", false, tls.VersionTLS12, false},
	{"polled TLS 1.3", false, tls.VersionTLS13, false},
	{"portable", true, 0, false},
	{"portable TLS 1.3", true, tls.VersionTLS13, false},
	{"polled ws", false, 0, true},
	{"polled wss", false, tls.VersionTLS13, true},
	{"portable ws", true, 0, true},
	{"portable wss", true, tls.VersionTLS13, true},
}

type rig struct {
	*testing.T
	kind   kind
	driver *Driver
}

func eachKind(t *testing.T, o Options, test func(r rig)) { eachOf(t, kinds, o, test) }

func eachOf(t *testing.T, kinds []kind, o Options, test func(r rig)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, k, o))
		})
	}
}

func newRig(t *testing.T, k kind, o Options) rig {
	o.Portable = k.portable
	d, err := NewDriver(o)
	must(t, err)
	t.Cleanup(func() { d.Stop(t.Context()) })
	return rig{t, k, d}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var tlsConfigs = sync.OnceValues(func() (server, client *tls.Config) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, _ := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	cert, _ := x509.ParseCertificate(der)
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, MinVersion: tls.VersionTLS12},
		&tls.Config{RootCAs: roots, ServerName: "localhost", MinVersion: tls.VersionTLS12}
})

// pair returns a connection to attach, and its far end.
func (r rig) pair() (near, far net.Conn) {
	if r.kind.webSocket {
		return r.upgrade(r.transportPair())
	}
	return r.transportPair()
}

// transportPair is a pair without any WebSocket layer.
func (r rig) transportPair() (near, far net.Conn) {
	ln, err := new(net.ListenConfig).Listen(r.Context(), "tcp", "127.0.0.1:0")
	must(r.T, err)
	far, err = new(net.Dialer).DialContext(r.Context(), "tcp", ln.Addr().String())
	must(r.T, err)
	near, err = ln.Accept()
	must(r.T, err)
	must(r.T, ln.Close())
	must(r.T, far.SetDeadline(time.Now().Add(patience)))
	for _, conn := range []net.Conn{near, far} {
		tcp, _ := conn.(*net.TCPConn)
		must(r.T, errors.Join(tcp.SetReadBuffer(128<<10), tcp.SetWriteBuffer(128<<10)))
	}
	below := far
	r.Cleanup(func() { _ = below.Close() })
	if r.kind.tls == 0 {
		return near, far
	}
	serverConfig, clientConfig := tlsConfigs()
	clientConfig = clientConfig.Clone()
	clientConfig.MaxVersion = r.kind.tls
	tcp, _ := near.(*net.TCPConn)
	server, client := tls.Server(Wrap(tcp), serverConfig), tls.Client(far, clientConfig)
	shaken := make(chan error, 1)
	go func() { shaken <- client.HandshakeContext(context.Background()) }()
	must(r.T, server.HandshakeContext(context.Background()))
	must(r.T, <-shaken)
	return server, client
}

func (r rig) attach(pending string, received func(*Conn, []byte) int) (*Conn, *spy, net.Conn) {
	near, far := r.pair()
	h := newSpy(received)
	return r.driver.Attach(near, []byte(pending), h), h, far
}

func (r rig) send(far net.Conn, text string) {
	r.Helper()
	_, err := io.WriteString(far, text)
	must(r.T, err)
}

func (r rig) expect(far net.Conn, want string) {
	r.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(far, got)
	must(r.T, err)
	if string(got) != want {
		r.Fatalf("read %.60q, want %.60q", got, want)
	}
}

type spy struct {
	received func(*Conn, []byte) int
	drained  chan struct{}
	starved  chan struct{}
	closed   chan error
}

func newSpy(received func(*Conn, []byte) int) *spy {
	return &spy{received, make(chan struct{}, 1), make(chan struct{}, 1), make(chan error, 1)}
}

func (s *spy) Received(c *Conn, data []byte) int { return s.received(c, data) }

func (s *spy) Drained(*Conn) {
	select {
	case s.drained <- struct{}{}:
	default:
	}
}

func (s *spy) Starved(*Conn) {
	select {
	case s.starved <- struct{}{}:
	default:
	}
}

func (s *spy) Closed(_ *Conn, cause error) {
	s.closed <- cause
	close(s.closed) // a second call panics
}

func echo(c *Conn, data []byte) int {
	c.Write(data)
	return len(data)
}

func await[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}
