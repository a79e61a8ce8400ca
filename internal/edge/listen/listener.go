package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/certs"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// Waits after a failed accept, which mostly means that file descriptors ran out.
const (
	firstAcceptWait = 5 * time.Millisecond
	lastAcceptWait  = time.Second
)

// listener is one bound socket. It outlives reloads.
type listener struct {
	address  string // as configured
	socket   net.Listener
	settings atomic.Pointer[settings]
}

// settings hold from one reload to the next.
type settings struct {
	config.Listener
	certs *certs.Server // nil without TLS
	// tls keeps the session ticket keys; each client's config comes from certs.
	tls *tls.Config
	// handshakes has an element for each TLS handshake under way.
	handshakes chan struct{}
}

func bind(url config.URL, all []config.Listener) (*listener, error) {
	// To Go, either unspecified address means both families.
	network := "tcp"
	if isIPv4(url.Host) {
		network = "tcp4"
	} else if url.Host == "::" && slices.ContainsFunc(all, func(l config.Listener) bool {
		return isIPv4(l.URL.Host) && l.URL.Port == url.Port && url.Port != 0
	}) {
		network = "tcp6"
	}
	socket, err := new(net.ListenConfig).Listen(context.Background(), network, url.Address())
	return &listener{address: url.Address(), socket: socket}, err
}

func isIPv4(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.Is4()
}

func (l *listener) apply(entry config.Listener, server *certs.Server) {
	next := &settings{Listener: entry, certs: server, handshakes: make(chan struct{}, entry.MaxHandshakes)}
	if old := l.settings.Load(); old != nil && old.MaxHandshakes == entry.MaxHandshakes {
		next.handshakes = old.handshakes
	}
	if server != nil {
		next.tls = &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: configForClient}
	}
	l.settings.Store(next)
}

func (s *Set) serve(l *listener) {
	ctx := s.ctx
	s.running.Go(func() { s.accept(ctx, l) })
}

func (s *Set) accept(ctx context.Context, l *listener) {
	delay := firstAcceptWait
	for ctx.Err() == nil {
		raw, err := l.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			delay = firstAcceptWait
			s.begin(ctx, l, raw)
			continue
		}
		s.opts.Log.Error().Str("listener", l.settings.Load().Name).Err(err).Dur("retry_in", delay).Msg("cannot accept a connection")
		wait.For(ctx, delay)
		delay = min(2*delay, lastAcceptWait)
	}
}

// begin takes the place only now that there is a connection, so that an idle
// listener does not sit on the last one while another has clients waiting.
func (s *Set) begin(ctx context.Context, l *listener, raw net.Conn) {
	evict := func() {
		s.opts.Audit(audit.Record{
			Event: audit.Denied, Rule: budget.LoginsRule, Action: "close", From: audit.FromClient,
			Listener: l.settings.Load().Name, Remote: addrPort(raw.RemoteAddr()),
			Detail: "The connection had sent no CONNECT, and another needed its place.",
		})
		_ = raw.Close()
	}
	h := &handshake{opts: &s.opts, raw: raw, place: s.opts.Connections.Acquire(ctx, evict, s.warnOf)}
	if h.place == nil {
		_ = raw.Close()
		return
	}
	h.undo = append(h.undo, h.place.Free)
	h.settings = l.settings.Load()
	s.running.Add(1)
	go h.run(ctx, s.running.Done)
}

// warnOf logs a shortage once a minute at most.
func (s *Set) warnOf(shortage budget.Shortage) {
	if last, now := s.warnedAt.Load(), time.Now().Unix(); now-last > 60 && s.warnedAt.CompareAndSwap(last, now) {
		s.opts.Log.Warn().Msg(string(shortage) + "; new connections wait")
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	both := tcp.AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}
