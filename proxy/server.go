// Package proxy is the mqttwall server, for programs that embed it.
//
// Load a [Config], pass it to [New], and call [Server.Run]. The server admits each connection, and
// then relays it to a broker or attaches it to a session that it holds.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/listen"
	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/auth"
	"github.com/mqttwall/mqttwall/internal/lastframes"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/syslog"
	"github.com/mqttwall/mqttwall/upstream"
)

// Options say where a Server writes. The zero value is ready to use.
type Options struct {
	// Log takes the operational log. The default is standard error.
	Log io.Writer
	// Audit takes the audit log unless the config names a file. The default is standard output.
	Audit io.Writer
	// OwnsProcess lets the server set Go's soft memory limit, which holds for the whole program,
	// from its memory budget.
	OwnsProcess bool
}

// Address is where a listener is bound.
type Address struct {
	Listener string // its name
	Scheme   string // mqtt, mqtts, ws or wss
	AddrPort netip.AddrPort
}

// String returns the address as a URL.
func (a Address) String() string { return a.Scheme + "://" + a.AddrPort.String() }

// Server is one proxy. Its methods are safe for concurrent use.
type Server struct {
	config      atomic.Pointer[config.Config]
	methods     atomic.Pointer[auth.Methods]
	log         zerolog.Logger
	logLevel    logging.Threshold
	audit       *audit.Log
	syslog      *syslog.Sender // nil unless the config names a server
	gate        *gate.Gate
	driver      *wire.Driver
	router      *upstream.Router
	listeners   *listen.Set
	budgets     budgets
	arrivals    arrivals
	lastFrames  lastframes.Registry
	held        held
	admin       operations
	ownsProcess bool

	// undo takes New back, last step first.
	undo []func()

	mu    sync.Mutex // one reload, start or stop at a time
	phase atomic.Int32
}

// The values of Server.phase.
const (
	created = iota
	running
	stopped
)

// New opens the logs and the store, and binds the listeners. Run must follow, and closes them.
func New(cfg *Config, o Options) (*Server, error) {
	s := &Server{ownsProcess: o.OwnsProcess}
	s.config.Store(cfg.settings)
	if err := s.open(cfg.settings, o); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) open(cfg *config.Config, o Options) (err error) {
	if err := s.openLogs(cfg, o); err != nil {
		return err
	}
	s.gate = gate.New(cfg.GateSettings(), s.audit, s.log)
	methods, err := auth.Open(cfg.AuthSettings(), nil, s.log)
	if err != nil {
		return err
	}
	s.methods.Store(methods)
	s.onClose(func() { s.methods.Load().Close() })
	s.budgets.connections.Memory = &s.budgets.memory.Logins
	s.configureBudgets(cfg)
	s.arrivals.init()

	if err := s.openStore(cfg); err != nil {
		return err
	}
	s.openHistory(cfg)
	s.keepLearned(cfg)
	s.driver, err = wire.NewDriver(wire.Options{Memory: &s.budgets.memory.Traffic, OnPanic: s.logPanic})
	if err != nil {
		return err
	}
	s.configureDriver(cfg)
	s.onClose(func() { s.driver.Stop(context.Background()) })

	s.router = upstream.NewRouter(cfg.Routing(), upstream.Hooks{WrapTCP: wire.Wrap, HealthChanged: s.logHealth})
	s.onClose(s.router.Close)

	s.listeners, err = listen.Open(cfg, listen.Options{
		Handle: s.serve, Connections: &s.budgets.connections, Admit: s.gate.AdmitAddress,
		Revoked: s.revoke, Audit: s.audit.Write, Log: s.log, CertStorage: s.held.store.Certificates,
	})
	if err != nil {
		return err
	}
	s.onClose(s.listeners.Close)
	if err := s.openAdmin(cfg); err != nil {
		return err
	}
	return s.startHeld(cfg)
}

func (s *Server) configureDriver(cfg *config.Config) {
	s.driver.SetWriteLimit(cfg.Limits.WriteTimeout.Std())
	s.driver.SetFrameLimits(cfg.Limits.MaxPacketSize.Int(), cfg.Limits.FrameTimeout.Std())
}

func (s *Server) openLogs(cfg *config.Config, o Options) (err error) {
	var stopLog func()
	s.log, stopLog = logging.New(cmp.Or[io.Writer](o.Log, os.Stderr), logging.Options{
		Level: cfg.Log.Level, Format: cfg.Log.Format, Threshold: &s.logLevel,
	})
	s.onClose(stopLog)
	s.logWarnings(cfg)

	options := audit.Options{
		Node: cfg.NodeName(), Logger: s.log,
		Path: string(cfg.Audit.Path), Output: o.Audit, MaxSize: int64(cfg.Audit.MaxSize), MaxFiles: cfg.Audit.MaxFiles,
	}
	if cfg.Audit.Syslog != nil {
		s.syslog = syslog.Start(cfg.Audit.Syslog.Options(options.Node), s.log)
		s.onClose(s.syslog.Close)
		options.CopyTo = s.syslog
	}
	if s.audit, err = audit.Open(options); err != nil {
		return err
	}
	s.onClose(func() {
		if err := s.audit.Close(); err != nil {
			s.log.Error().Err(err).Msg("the audit log is incomplete")
		}
	})
	return nil
}

func (s *Server) onClose(undo func()) { s.undo = append(s.undo, undo) }

func (s *Server) close() {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
}

// Addresses returns where the listeners are bound, in the order of the config.
func (s *Server) Addresses() []Address {
	var all []Address
	for _, a := range s.listeners.Addresses() {
		all = append(all, Address{a.Name, a.Scheme, a.Addr})
	}
	return all
}

// Ready returns why the server cannot serve clients at present, or nil. A broker that is down is
// no such reason: held clients are served without it.
func (s *Server) Ready() error {
	if s.phase.Load() != running {
		return errNotRunning
	}
	var auditErr error
	if err := s.audit.Err(); err != nil {
		auditErr = fmt.Errorf("the audit log cannot be written: %w", err)
	}
	return errors.Join(s.listeners.Ready(), auditErr, s.held.sessions.Err())
}

var errNotRunning = errors.New("the server is not running")

func (s *Server) logWarnings(cfg *config.Config) {
	for _, warning := range cfg.Warnings {
		s.log.Warn().Stringer("warning", warning).Msg("the config may not say what was meant")
	}
}

func (s *Server) logPanic(p *wire.PanicError) {
	s.log.Error().Str("panic", p.Value).Bytes("stack", p.Stack).Msg("internal error; closing the connection")
}

func (s *Server) logHealth(name string, h upstream.Health) {
	if h.Up {
		s.log.Info().Str("upstream", name).Str("url", h.URL).Msg("broker is up")
	} else {
		s.log.Warn().Str("upstream", name).Str("url", h.URL).Err(h.Err).Msg("broker is down")
	}
}
