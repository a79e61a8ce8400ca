package upstream_test

import (
	"errors"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/upstream"
)

func TestMain(m *testing.M) { testca.Main(m) }

// server stands at a broker's address, which it can leave and come back to.
type server struct {
	t        *testing.T
	addr     string
	serve    func(net.Conn)
	socket   net.Listener
	accepted atomic.Int32
	serving  sync.WaitGroup
}

func drain(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func startServer(t *testing.T, serve func(net.Conn)) *server {
	t.Helper()
	s := &server{t: t, addr: testbed.Addr(t), serve: serve}
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *server) start() {
	s.t.Helper()
	socket, err := net.Listen("tcp", s.addr)
	testbed.Must(s.t, err)
	s.socket = socket
	s.serving.Go(func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			s.accepted.Add(1)
			go func() {
				defer conn.Close()
				s.serve(conn)
			}()
		}
	})
}

func (s *server) stop() {
	_ = s.socket.Close()
	s.serving.Wait()
	// A child that another test is starting keeps the socket open until it has run its program.
	testbed.Eventually(s.t, "the port to refuse connections", func() bool {
		conn, err := net.Dial("tcp", s.addr)
		if err == nil {
			_ = conn.Close()
		}
		return errors.Is(err, syscall.ECONNREFUSED)
	})
}

func urls(scheme string, addrs ...string) []*url.URL {
	var all []*url.URL
	for _, addr := range addrs {
		all = append(all, &url.URL{Scheme: scheme, Host: addr})
	}
	return all
}

// only gives a dial all the time that a busy machine may need.
func only(cfg upstream.Config) upstream.Routing {
	if cfg.DialTimeout == 0 {
		cfg.DialTimeout = testbed.Patience
	}
	return upstream.Routing{Upstreams: []upstream.Config{cfg}}
}

func newRouter(t *testing.T, routing upstream.Routing, hooks upstream.Hooks) *upstream.Router {
	t.Helper()
	router := upstream.NewRouter(routing, hooks)
	t.Cleanup(router.Close)
	return router
}

func newUpstream(t *testing.T, cfg upstream.Config) *upstream.Upstream {
	t.Helper()
	return newRouter(t, only(cfg), upstream.Hooks{}).All()[0]
}

func dial(t *testing.T, u *upstream.Upstream, origin upstream.Origin) net.Conn {
	t.Helper()
	conn, err := u.Dial(testca.Context(t), origin)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testbed.Must(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	return conn
}

// reached returns the address that a client is connected to.
func reached(t *testing.T, u *upstream.Upstream, clientID string) string {
	t.Helper()
	conn := dial(t, u, upstream.Origin{ClientID: clientID})
	defer conn.Close()
	return conn.RemoteAddr().String()
}
