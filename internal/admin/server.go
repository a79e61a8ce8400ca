// Package admin serves metrics, health checks, the API and the console over HTTP.
package admin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/httpcap"
	"github.com/mqttwall/mqttwall/internal/gate/blocks"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/history"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
)

const (
	// DefaultConnections is the most connections, unless Node sets fewer.
	DefaultConnections = 16
	// maxRequestBytes bounds the header and the body, each. The longest client id fits, escaped.
	maxRequestBytes = 256 << 10
	headerTimeout   = 10 * time.Second
	// workTimeout bounds a request, and each write of a stream.
	workTimeout = time.Minute
)

// Node is the running proxy.
type Node struct {
	metrics.Sources
	Blocks *blocks.List
	Reload func() (needRestart []string, err error)
	// MaxConnections caps the connections, and is itself capped by DefaultConnections, which 0 stands
	// for. The server takes two more descriptors than that.
	MaxConnections int
}

// Server is the admin server. Its methods are safe for concurrent use.
type Server struct {
	node     Node
	log      zerolog.Logger
	listener net.Listener
	url      string
	hosts    []string
	secrets  secrets
	events   *metrics.Events
	history  *history.History
	taps     trace.Taps
	http     *http.Server

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// serving is read-locked by each request, so that Close can wait for them all.
	serving sync.RWMutex
	// letters admits one change of dead letters at a time.
	letters sync.Mutex
}

// Open binds the port, makes the token if there is none, and starts counting the audit log's records.
func Open(cfg config.Admin, auditLog *audit.Log, logger zerolog.Logger) (*Server, error) {
	s := &Server{log: logger, hosts: ownHosts(cfg), events: metrics.NewEvents(), history: history.New()}
	if err := s.secrets.load(cfg, logger); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("[admin] listen: %w", err)
	}
	s.listener = listener
	s.url = LocalURL(cfg, listener.Addr().String())
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.http = &http.Server{
		ReadHeaderTimeout: headerTimeout, ReadTimeout: 3 * headerTimeout, WriteTimeout: workTimeout + headerTimeout,
		IdleTimeout: workTimeout, MaxHeaderBytes: maxRequestBytes, ErrorLog: log.New(httpLog{logger}, "", 0),
		BaseContext: func(net.Listener) context.Context { return s.ctx },
	}
	auditLog.Observe(func(r audit.Record) {
		s.events.Record(&r)
		s.history.Record(&r, time.Now())
	})
	return s, nil
}

// LocalURL returns the URL by which this machine reaches a server that listens on host:port.
func LocalURL(cfg config.Admin, hostPort string) string {
	host, port, _ := net.SplitHostPort(hostPort) // the config's check has passed it
	if addr, _ := netip.ParseAddr(host); host == "" || addr.IsUnspecified() {
		host = "127.0.0.1" // Go's wildcard listeners take both IP versions
	}
	if cfg.CertFile != "" {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

// URL returns where this machine reaches the server.
func (s *Server) URL() string { return s.url }

// Reloaded notes the outcome of a reload.
func (s *Server) Reloaded(ok bool) { s.events.Reloaded(ok) }

// Start serves until Close. Call it once.
func (s *Server) Start(node Node) {
	s.node, s.taps.Watch = node, node.Gate.Watch
	s.node.Certificates = s.secrets.listedWith(node.Certificates)
	node.Sessions.ObserveCommits(s.events.Committed)
	s.history.AddSample(s.sample())
	s.http.Handler = s.guard(s.routes())
	var capped net.Listener = httpcap.Wrap(s.listener, s.http, min(cmp.Or(node.MaxConnections, DefaultConnections), DefaultConnections))
	if s.secrets.pair != nil {
		capped = tls.NewListener(capped, s.secrets.tlsConfig())
	}
	s.workers.Go(func() {
		if err := s.http.Serve(capped); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error().Err(err).Msg("the admin server has stopped")
		}
	})
	s.workers.Go(func() { every(s.ctx, history.SampleInterval, func() { s.history.AddSample(s.sample()) }) })
	s.workers.Go(func() { every(s.ctx, time.Second, func() { s.secrets.refresh(s.log) }) })
	s.log.Info().Str("url", s.url).Msg("serving the admin API")
}

// Close ends all requests and waits for them, after which the node is left alone. It may be repeated.
func (s *Server) Close() {
	s.cancel()
	s.http.Close()
	s.listener.Close()
	s.workers.Wait()
	s.serving.Lock()
	defer s.serving.Unlock()
}

func every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f()
		case <-ctx.Done():
			return
		}
	}
}

// httpLog takes what net/http reports. Anyone can fail a handshake, so that is no warning.
type httpLog struct{ log zerolog.Logger }

func (h httpLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), zerolog.WarnLevel
	if strings.Contains(text, "TLS handshake error") {
		level = zerolog.DebugLevel
	}
	h.log.WithLevel(level).Str("problem", text).Msg("admin server")
	return len(line), nil
}
