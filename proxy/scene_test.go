package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var versions = []packet.Version{packet.V31, packet.V311, packet.V5}

// scene is a Server in this process, in front of the lenient broker.
type scene struct {
	*testing.T
	*Server
	broker *lenient.Server
	dir    string
	addr   string
	output lockedText // both logs
	stop   func()
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// start runs a server. Keys in extra ahead of its first table belong to the upstream.
func start(t *testing.T, broker lenient.Options, extra string) *scene {
	t.Helper()
	t.Parallel()
	s := &scene{T: t, broker: testbed.StartLenient(t, broker), dir: t.TempDir()}
	cfg, err := LoadConfig(s.write(s.broker.Addr(), extra))
	testbed.Must(t, err)
	s.Server, err = New(cfg, Options{Log: &s.output, Audit: &s.output})
	testbed.Must(t, err)
	s.addr = s.Addresses()[0].AddrPort.String()

	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- s.Server.Run(ctx) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		if s.stop(); t.Failed() {
			t.Log(s.output.String())
		}
	})
	testbed.Eventually(t, "readiness", func() bool { return s.Ready() == nil })
	return s
}

func (s *scene) write(broker, extra string) (path string) {
	const form = "data_dir = 'data'\n[[listener]]\nurl = 'mqtt://127.0.0.1:0'\n[[upstream]]\nurl = 'mqtt://%s'\n%s\n"
	return testbed.WriteFile(s.T, s.dir, "mqttwall.toml", fmt.Sprintf(form, broker, extra))
}

func (s *scene) reload(extra string) {
	s.Helper()
	s.write(s.broker.Addr(), extra)
	_, err := s.ReloadFile()
	testbed.Must(s.T, err)
}

func (s *scene) connect(v packet.Version, id string) *testbed.Client {
	s.Helper()
	return testbed.Connect(s.T, s.addr, probe.Clean(v, id))
}

// refused requires a CONNACK with the code nearest to a 5.0 reason, and then a close.
func (s *scene) refused(connect packet.Connect, reason packet.Code) {
	s.Helper()
	c := testbed.Dial(s.T, s.addr)
	defer c.Raw.Close()
	connack, err := c.Raw.Connect(connect)
	if _, ok := errors.AsType[*probe.RefusedError](err); !ok || connack.Code != packet.ConnackCode(connect.Version, reason) {
		s.Fatalf("%v: CONNACK %v, error %v; want %v", connect.Version, connack.Code, err, reason)
	}
	c.ExpectClose()
}

// disconnected requires a 5.0 DISCONNECT with the reason, and then a close.
func (s *scene) disconnected(c *testbed.Client, reason packet.Code) {
	s.Helper()
	if last := c.ExpectClose(); len(last) != 1 || last[0].Type != packet.DISCONNECT || last[0].Disconnect.Code != reason {
		s.Fatalf("the last frames are %v, want DISCONNECT %v", last, reason)
	}
	c.Raw.Close()
}

func (s *scene) logged(text string) {
	s.Helper()
	testbed.Eventually(s.T, "a log line with "+text, func() bool { return strings.Contains(s.output.String(), text) })
}

func (s *scene) brokerSawNoConnect() {
	s.Helper()
	if got := s.broker.Received(packet.CONNECT); len(got) > 0 {
		s.Fatalf("the broker got %v", got)
	}
}

func withWill(v packet.Version, will packet.Will) packet.Connect {
	connect := probe.Clean(v, "dev")
	connect.Will = &will
	return connect
}

const denySecret = "[[rule]]\nname = 'secret'\naction = 'deny'\non = ['publish', 'subscribe']\ntopics = ['secret/#']\n"
