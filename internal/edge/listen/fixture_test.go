package listen_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func TestMain(m *testing.M) { testca.Main(m) }

const (
	plainListener = "[[listener]]\nname = \"plain\"\nurl = \"mqtt://127.0.0.1:0\"\n"
	tlsListener   = "[[listener]]\nname = \"secure\"\nurl = \"mqtts://127.0.0.1:0\"\n"
	pingreq       = "\xc0\x00"
)

// edge is a Set whose connections are echoed.
type edge struct {
	*listen.Set
	t   *testing.T
	dir string

	mu      sync.Mutex
	handled []*listen.Conn
	records []audit.Record
	log     bytes.Buffer
}

func start(t *testing.T, toml string) *edge {
	t.Helper()
	return startIn(t, t.TempDir(), toml, listen.Options{})
}

func startIn(t *testing.T, dir, toml string, opts listen.Options) *edge {
	t.Helper()
	e := &edge{t: t, dir: dir}
	opts.Log, opts.Audit = zerolog.New(e), e.audit
	if opts.Connections == nil {
		opts.Connections = places(0)
	}
	if opts.Handle == nil {
		opts.Handle = e.echo
	}
	var err error
	e.Set, err = listen.Open(e.parse(toml), opts)
	testbed.Must(t, err)
	t.Cleanup(func() {
		e.Close()
		if t.Failed() {
			t.Logf("log:\n%s\naudit: %+v", e.logged(), e.audited())
		}
	})
	e.Start(testca.Context(t))
	return e
}

// places has room for n connections, or for any number with 0.
func places(n int) *budget.Connections {
	c := new(budget.Connections)
	c.Configure(budget.ConnectionLimits{OpenFiles: math.MaxInt32, MaxClients: n, MaxPending: math.MaxInt32})
	return c
}

// parse adds an upstream, which nothing here dials.
func (e *edge) parse(toml string) *config.Config {
	e.t.Helper()
	text := fmt.Sprintf("data_dir = \"data\"\n%s\n[[upstream]]\nurl = \"mqtt://%s\"\n", toml, testbed.Addr(e.t))
	cfg, err := config.Parse([]byte(text), e.dir)
	testbed.Must(e.t, err)
	return cfg
}

func (e *edge) echo(c *listen.Conn) {
	e.mu.Lock()
	e.handled = append(e.handled, c)
	e.mu.Unlock()
	_, _ = io.Copy(c.Conn, c.Conn)
	_ = c.Conn.Close()
	c.Free()
}

func (e *edge) audit(r audit.Record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.records = append(e.records, r)
}

func (e *edge) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.Write(p)
}

func (e *edge) logged() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.String()
}

func (e *edge) audited() []audit.Record {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.records)
}

func (e *edge) conns() []*listen.Conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.handled)
}

func (e *edge) last() *listen.Conn {
	conns := e.conns()
	return conns[len(conns)-1]
}

func (e *edge) waitLog(text string) {
	e.t.Helper()
	testbed.Eventually(e.t, "the log to say "+text, func() bool { return strings.Contains(e.logged(), text) })
}

// waitAudit waits for a record of the check whose detail has all the parts.
func (e *edge) waitAudit(check string, parts ...string) (found audit.Record) {
	e.t.Helper()
	testbed.Eventually(e.t, fmt.Sprintf("a record of %s with %q", check, parts), func() bool {
		return slices.ContainsFunc(e.audited(), func(r audit.Record) bool {
			found = r
			return r.Check == check && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.Detail, part) })
		})
	})
	return found
}

func (e *edge) addr() string { return e.Addresses()[0].Addr.String() }

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testbed.Must(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	return conn
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	testbed.Must(t, err)
}

// ping reports whether the connection has reached the handler, and is open.
func ping(conn net.Conn) error {
	if _, err := io.WriteString(conn, pingreq); err != nil {
		return err
	}
	return expectPing(conn)
}

func expectPing(conn net.Conn) error {
	got := make([]byte, len(pingreq))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) == pingreq {
		return err
	}
	return fmt.Errorf("echoed % x", got)
}

// tryTLS connects to the first listener and pings, since under TLS 1.3 a client
// learns of a refusal only then.
func (e *edge) tryTLS(cfg *tls.Config) (*tls.Conn, error) {
	e.t.Helper()
	if cfg = cfg.Clone(); cfg.ServerName == "" {
		cfg.ServerName = "127.0.0.1" // verified, but an address is never sent as SNI
	}
	conn := tls.Client(dial(e.t, e.addr()), cfg)
	return conn, ping(conn)
}

// served returns the certificate that a client gets.
func (e *edge) served(cfg *tls.Config) *x509.Certificate {
	e.t.Helper()
	conn, err := e.tryTLS(cfg)
	testbed.Must(e.t, err)
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0]
}

func (e *edge) refuses(cfg *tls.Config) {
	e.t.Helper()
	if _, err := e.tryTLS(cfg); err == nil {
		e.t.Fatal("the client got in")
	}
}

func with(cfg *tls.Config, change func(*tls.Config)) *tls.Config {
	cfg = cfg.Clone()
	change(cfg)
	return cfg
}

// asking sends name as SNI, or none, and still verifies the certificate for verified.
func asking(cfg *tls.Config, name, verified string) *tls.Config {
	return with(cfg, func(c *tls.Config) {
		c.ServerName, c.InsecureSkipVerify = name, true
		c.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{DNSName: verified, Roots: cfg.RootCAs, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	})
}
