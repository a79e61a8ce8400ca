// Package certs gives TLS listeners their certificates, from files, by ACME or
// from a local CA, and checks the certificates of their clients.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// filePoll is how often files are looked at. Polling, unlike change events,
// survives the swapped symbolic links of certbot and Kubernetes.
const filePoll = time.Second

// Options configure a Manager.
type Options struct {
	// Storage keeps ACME accounts, certificates and challenges. Of the nodes
	// that share one, one orders, and all answer challenges and serve. The
	// default is the folder acme in data_dir.
	Storage certmagic.Storage
	// Revoked is called after a revocation list may have changed on disk.
	Revoked func()
	Log     zerolog.Logger
	// RenewCheck is the longest time between two looks at an ACME certificate; the default is a
	// minute. One with less than five such intervals left is always due.
	RenewCheck time.Duration
}

// Manager has what the TLS listeners share, and keeps their certificates fresh.
type Manager struct {
	opts Options

	mu      sync.Mutex
	ctx     context.Context // Domains added by a reload are ordered under it.
	cancel  context.CancelFunc
	polling sync.WaitGroup
	servers []*Server
	acme    *acme // nil while no listener has domains
	local   *tls.Certificate
}

// NewManager returns a Manager without listeners.
func NewManager(opts Options) *Manager { return &Manager{opts: opts, cancel: func() {}} }

// Configure reads all that the listeners of cfg need, and returns a Server for
// each, nil for those without TLS. On an error nothing changes.
func (m *Manager) Configure(cfg *config.Config) ([]*Server, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next, err := m.acmeFor(cfg)
	if err != nil {
		return nil, err
	}
	servers := make([]*Server, len(cfg.Listeners))
	var domains []string
	for i, l := range cfg.Listeners {
		if l.TLS == nil {
			continue
		}
		if servers[i], err = m.newServer(cfg, l, next); err != nil {
			if next != m.acme {
				next.close()
			}
			return nil, fmt.Errorf("listener %s: %w", l.Name, err)
		}
		if l.TLS.UsesACME() {
			domains = append(domains, l.TLS.Domains...)
		}
	}
	if next != m.acme {
		m.acme.close()
	}
	m.acme = next
	m.servers = slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return s == nil })
	if next != nil {
		next.setDomains(domains)
	}
	if next != nil && m.ctx != nil {
		next.order(m.ctx)
	}
	return servers, nil
}

// acmeFor returns the ACME client that cfg needs, which is the running one if
// there is one: changes to its settings wait for a restart.
func (m *Manager) acmeFor(cfg *config.Config) (*acme, error) {
	if !slices.ContainsFunc(cfg.Listeners, func(l config.Listener) bool { return l.TLS.UsesACME() }) {
		return nil, nil
	}
	if m.acme != nil {
		return m.acme, nil
	}
	if m.ctx != nil {
		// A reload keeps the [acme] of the start, so it could order from a CA that was never meant.
		return nil, errors.New("switching automatic certificates on needs a restart")
	}
	opts := m.opts
	if opts.Storage == nil {
		opts.Storage = &certmagic.FileStorage{Path: filepath.Join(string(cfg.DataDir), "acme")}
	}
	return newACME(cfg, opts)
}

func (m *Manager) sourceFor(cfg *config.Config, l config.Listener, client *acme) (source, error) {
	switch {
	case l.TLS.UsesACME():
		return acmeSource{client, l.TLS.Domains}, nil
	case !l.TLS.LocalCA:
		return newFileSource(append([]config.KeyPair{l.TLS.KeyPair}, l.TLS.MoreCerts...))
	}
	if m.local == nil {
		ca, rootFile, err := loadLocalCA(filepath.Join(string(cfg.DataDir), "local-ca"))
		if err != nil {
			return nil, fmt.Errorf("local CA: %w", err)
		}
		m.local = ca
		m.opts.Log.Info().Str("root", rootFile).Msg("serving certificates from a local CA; give clients its root")
	}
	// A reload keeps the certificates, as making RSA keys is slow.
	for _, s := range m.servers {
		if local, ok := s.source.(*localSource); ok && slices.Equal(local.names, l.TLS.Domains) {
			return local, nil
		}
	}
	local := &localSource{ca: m.local, names: l.TLS.Domains}
	_, err := local.refresh()
	return local, err
}

// Start begins ordering, renewing and watching files. Call it once the
// listeners are bound, as the CA may dial them.
func (m *Manager) Start(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx, m.cancel = context.WithCancel(ctx)
	m.ctx = ctx
	if m.acme != nil {
		m.acme.order(ctx)
	}
	m.polling.Go(func() {
		for wait.For(ctx, filePoll) {
			m.refresh()
		}
	})
}

func (m *Manager) refresh() {
	trustChanged := false
	for _, s := range m.current() {
		trustChanged = s.refresh(m.opts.Log) || trustChanged
	}
	if trustChanged && m.opts.Revoked != nil {
		m.opts.Revoked()
	}
}

func (m *Manager) current() []*Server {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.servers
}

// Close ends all work in the background.
func (m *Manager) Close() {
	m.mu.Lock()
	m.cancel()
	m.acme.close()
	m.acme = nil
	m.mu.Unlock()
	m.polling.Wait()
}

// Info describes a certificate that a listener serves.
type Info struct {
	Listener string
	Source   string // "file", "acme" or "local_ca"
	// Names are the certificate's SANs, or else its common name.
	Names []string
	// KeyType is "ecdsa", "rsa" or "ed25519".
	KeyType             string
	Issuer, Serial      string
	NotBefore, NotAfter time.Time
}

// Certificates lists what is being served.
func (m *Manager) Certificates() []Info {
	var all []Info
	for _, s := range m.current() {
		for _, cert := range s.source.certificates() {
			leaf := cert.Leaf
			all = append(all, Info{
				Listener: s.name, Source: s.source.kind(), Names: namesOf(leaf), KeyType: keyTypeOf(leaf),
				Issuer: leaf.Issuer.String(), Serial: leaf.SerialNumber.Text(16), NotBefore: leaf.NotBefore, NotAfter: leaf.NotAfter,
			})
		}
	}
	return all
}

// Ready names the listeners that have no valid certificate, or have failed to renew one. An expired file
// beside a valid one is no reason, as it would take every node from all clients at the same moment.
func (m *Manager) Ready() error {
	var errs []error
	for _, s := range m.current() {
		all := s.source.certificates()
		if !slices.ContainsFunc(all, unexpired) {
			errs = append(errs, fmt.Errorf("listener %s has no valid certificate", s.name))
		} else if leaf := servedExpired(all); leaf != nil && s.source.kind() != (fileSource{}).kind() {
			errs = append(errs, fmt.Errorf("listener %s serves an expired %s certificate for %s", s.name, keyTypeOf(leaf), namesOf(leaf)[0]))
		}
	}
	return errors.Join(errs...)
}
