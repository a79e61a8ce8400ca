package hold

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/hold/letters"
	"github.com/mqttwall/mqttwall/internal/lastframes"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a Manager between real sockets, on a store that a test can disturb.
type rig struct {
	*Manager
	t        *testing.T
	settings Settings
	options  Options
	store    *faultyStore
	broker   *lenient.Server
	addr     string
	stop     func() // gives the sessions no time
	output   output // both logs
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(line)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func startRig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.start()
	return r
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, broker: testbed.StartLenient(t, lenient.Options{})}
	cfg, err := config.FromFlags("mqtt://"+r.broker.Addr(), "", t.TempDir())
	testbed.Must(t, err)
	db, err := embedded.Open("store", embedded.Options{FS: vfs.NewMem()})
	testbed.Must(t, err)
	auditLog, err := audit.Open(audit.Options{Output: &r.output})
	testbed.Must(t, err)
	memory, connections := new(budget.Memory), new(budget.Connections)
	memory.SetTotal(512 << 20)
	connections.Configure(budget.ConnectionLimits{OpenFiles: 10_000})
	keeper := letters.Start(0, letters.Options{Store: db, Audit: auditLog})
	driver, err := wire.NewDriver(wire.Options{WriteLimit: testbed.Patience, Memory: &memory.Traffic})
	testbed.Must(t, err)
	log, router := zerolog.New(&r.output), upstream.NewRouter(cfg.Routing(), upstream.Hooks{})
	t.Cleanup(func() {
		driver.Stop(t.Context())
		router.Close()
		keeper.Stop()
		testbed.Must(t, auditLog.Close())
		testbed.Must(t, db.Close())
		if t.Failed() {
			t.Log(r.output.String())
		}
	})
	r.store = &faultyStore{Store: db, wanted: make(chan string), hooks: map[call]hook{}}
	r.settings = Settings{
		Mode: rules.HoldPersistent, Rules: cfg.Policy.Compiled(), ReplayWait: 15 * time.Second,
		Session: session.Settings{
			MaxMessages: 1000, MaxBytes: 256 << 20, MaxInflight: 16, Expiry: time.Hour, OfflineResume: time.Hour,
			SubscribeWait: testbed.Patience, MaxSubscriptions: 100, MaxDeadLetters: 100, MaxPacketSize: cfg.Limits.MaxPacketSize.Int(),
		},
	}
	r.options = Options{
		Store: r.store, Sealer: seal.New(), Methods: func() *auth.Methods { return new(auth.Methods) }, Gate: gate.New(cfg.GateSettings(), auditLog, log),
		LastFrames: new(lastframes.Registry), Driver: driver, Router: router, Audit: auditLog, Logger: log,
		Memory: memory, Connections: connections, Letters: keeper,
	}
	return r
}

func (r *rig) start() {
	r.t.Helper()
	m, err := Start(r.t.Context(), r.settings, r.options)
	testbed.Must(r.t, err)
	listener, err := new(net.ListenConfig).Listen(r.t.Context(), "tcp", "127.0.0.1:0")
	testbed.Must(r.t, err)
	r.Manager, r.addr = m, listener.Addr().String()
	var admissions sync.WaitGroup
	admissions.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			admissions.Go(func() { r.admit(r.t.Context(), m, conn) })
		}
	})
	r.stop = sync.OnceFunc(func() {
		_ = listener.Close()
		admissions.Wait()
		expired, cancel := context.WithCancel(r.t.Context())
		cancel()
		m.Stop(expired)
	})
	r.t.Cleanup(r.stop)
}

// admit stands in for the server. It answers a client that is to be relayed with Use Another Server.
func (r *rig) admit(ctx context.Context, m *Manager, conn net.Conn) {
	hello, err := probe.New(conn).Next()
	if err != nil {
		_ = conn.Close()
		return
	}
	peer := r.options.Gate.NewPeer("test", netip.MustParseAddrPort(conn.RemoteAddr().String()), nil)
	client := peer.Client()
	client.ID, client.Version, client.Upstream = string(hello.Connect.ClientID), hello.Connect.Version, r.options.Router.All()[0].Name()
	peer.Identify(client)
	peer.Next(validate.FromClient, hello.Raw, new(validate.Frame))
	_ = conn.SetReadDeadline(time.Time{})
	held, refusal := m.Admit(ctx, &Client{Conn: conn, Peer: peer, Connect: &hello.Connect})
	if held {
		return
	}
	if refusal == nil {
		refusal = &gate.Refusal{Code: packet.UseAnotherServer}
	}
	_, _ = conn.Write(peer.Protocol.AppendClose(nil, refusal.Code))
	_ = conn.Close()
}

// device connects a persistent client that is subscribed to its own id.
func (r *rig) device(clientID string) *testbed.Client {
	r.t.Helper()
	device := testbed.Connect(r.t, r.addr, probe.Persistent(packet.V5, clientID))
	device.Subscribe(2, clientID)
	return device
}

func (r *rig) resume(clientID string) *testbed.Client {
	r.t.Helper()
	return testbed.Resume(r.t, r.addr, probe.Persistent(packet.V5, clientID))
}

func (r *rig) wantAnswer(connect packet.Connect, want packet.Code) {
	r.t.Helper()
	if connack, err := testbed.Dial(r.t, r.addr).Raw.Connect(connect); connack.Code != want {
		r.t.Fatalf("the CONNECT gave %v (%v), want %v", connack.Code, err, want)
	}
}

func (r *rig) waitOutput(text string) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprintf("%q in a log", text), func() bool { return strings.Contains(r.output.String(), text) })
}

func (r *rig) waitLink(clientID string, up bool) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprintf("the link of %s (up: %t)", clientID, up), func() bool {
		return r.broker.Session(clientID).Connected == up
	})
}

func (r *rig) lookup(clientID string) *actor { return r.host.node.Sessions.Lookup(clientID) }

// waitNewActor waits until a session is run by another actor than old.
func (r *rig) waitNewActor(old *actor) {
	r.t.Helper()
	testbed.Eventually(r.t, "the session to start again", func() bool {
		a := r.lookup(old.claim.ClientID)
		return a != nil && a != old
	})
}
