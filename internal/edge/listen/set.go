// Package listen accepts connections and takes them through everything below
// MQTT: the PROXY header, TLS and the WebSocket upgrade.
package listen

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/certs"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/rules"
)

// Options connect a Set to the server. Handle, Connections and Audit are required.
type Options struct {
	// Handle runs in the connection's own goroutine, and must close the connection.
	Handle func(*Conn)
	// Connections gives each connection its place, before anything is read from it. While one waits
	// for that, its listener accepts no other.
	Connections *budget.Connections
	// Admit judges the client's true address before any handshake. If it says
	// no, the connection is closed; auditing that is up to Admit.
	Admit func(listener string, remote netip.AddrPort) (free func(), ok bool)
	// Revoked is called when IsRevoked may have new answers: after a revocation
	// list has changed, and from within Reload.
	Revoked func()
	Audit   func(audit.Record)
	Log     zerolog.Logger
	// CertStorage and RenewCheck are as Storage and RenewCheck in certs.Options.
	CertStorage certmagic.Storage
	RenewCheck  time.Duration
}

// Set is all the listeners of a server. It is safe for concurrent use.
type Set struct {
	// warnedAt is when a shortage of places was last logged, in Unix seconds.
	warnedAt atomic.Int64

	opts      Options
	certs     *certs.Manager
	listeners atomic.Pointer[[]*listener]

	mu      sync.Mutex
	ctx     context.Context // Listeners added by a reload run under it.
	cancel  context.CancelFunc
	closed  bool
	running sync.WaitGroup // accept loops and handshakes, but not Handle
}

// Open binds the listeners of cfg and loads their certificates. It does not
// wait for a CA.
func Open(cfg *config.Config, opts Options) (*Set, error) {
	s := &Set{opts: opts, cancel: func() {}}
	s.listeners.Store(new([]*listener))
	s.certs = certs.NewManager(certs.Options{Storage: opts.CertStorage, Revoked: opts.Revoked, Log: opts.Log, RenewCheck: opts.RenewCheck})
	if err := s.configure(cfg); err != nil {
		return nil, err
	}
	return s, nil
}

// Start begins accepting and ordering certificates, and returns. The end of ctx
// stops both; Close frees the ports.
func (s *Set) Start(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.certs.Start(s.ctx)
	for _, l := range s.current() {
		s.serve(l)
	}
}

// Reload applies cfg to new connections and closes no open one. Listeners come
// and go by their address. On an error nothing changes.
func (s *Set) Reload(cfg *config.Config) error {
	if err := s.configure(cfg); err != nil {
		return err
	}
	if s.opts.Revoked != nil {
		s.opts.Revoked()
	}
	return nil
}

func (s *Set) configure(cfg *config.Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the listeners are closed")
	}
	old := s.current()
	next, err := bindAll(cfg.Listeners, old)
	var servers []*certs.Server
	if err == nil {
		servers, err = s.certs.Configure(cfg)
	}
	if err != nil {
		closeExcept(next, old)
		return err
	}
	for i, l := range next {
		l.apply(cfg.Listeners[i], servers[i])
		if s.ctx != nil && !slices.Contains(old, l) {
			s.serve(l)
		}
	}
	s.listeners.Store(&next)
	closeExcept(old, next)
	return nil
}

// bindAll returns a listener for each entry, taken from old where it has the
// address. On an error it returns those that it has so far.
func bindAll(wanted []config.Listener, old []*listener) ([]*listener, error) {
	var next []*listener
	for _, entry := range wanted {
		kept := slices.IndexFunc(old, func(l *listener) bool { return l.address == entry.URL.Address() && !slices.Contains(next, l) })
		if kept >= 0 {
			next = append(next, old[kept])
			continue
		}
		l, err := bind(entry.URL, wanted)
		if err != nil {
			return next, fmt.Errorf("listener %s: %w", entry.Name, err)
		}
		next = append(next, l)
	}
	return next, nil
}

func closeExcept(listeners, kept []*listener) {
	for _, l := range listeners {
		if !slices.Contains(kept, l) {
			_ = l.socket.Close()
		}
	}
}

// Close stops accepting and ends the handshakes under way. Connections given to
// Handle stay open, and one that had just finished its handshake may still get there.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	s.cancel()
	closeExcept(s.current(), nil)
	s.mu.Unlock()
	s.running.Wait()
	s.certs.Close()
}

func (s *Set) current() []*listener { return *s.listeners.Load() }

// Address is where a listener is bound.
type Address struct {
	Name, Scheme string
	Addr         netip.AddrPort
}

// Addresses returns the listeners in the configured order, with their real ports.
func (s *Set) Addresses() []Address {
	var all []Address
	for _, l := range s.current() {
		now := l.settings.Load()
		all = append(all, Address{now.Name, now.URL.Scheme, addrPort(l.socket.Addr())})
	}
	return all
}

// Ready names the listeners that have no valid certificate, or have failed to renew one.
func (s *Set) Ready() error { return s.certs.Ready() }

// Certificates lists what the listeners serve.
func (s *Set) Certificates() []certs.Info { return s.certs.Certificates() }

// IsRevoked reports whether a client's certificate is revoked by the lists of
// its listener or, if that has been renamed or removed, of any listener.
func (s *Set) IsRevoked(client rules.Client) bool {
	if client.Cert == nil {
		return false
	}
	var own, ownRevokes, anyRevokes bool
	for _, l := range s.current() {
		now := l.settings.Load()
		revokes := now.certs != nil && now.certs.Revoked(pki.Issuer{Name: client.Cert.Issuer, Key: client.Cert.IssuerKey}, client.Cert.Serial)
		anyRevokes = anyRevokes || revokes
		if now.Name == client.Listener {
			own, ownRevokes = true, ownRevokes || revokes
		}
	}
	return ownRevokes || !own && anyRevokes
}
