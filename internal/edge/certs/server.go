package certs

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

// ChallengeProtocol is the ALPN name of tls-alpn-01. A connection that
// negotiated it has shown no client certificate, and must be closed unread.
const ChallengeProtocol = "acme-tls/1"

// Server is the TLS side of one listener, between two reloads.
type Server struct {
	name     string
	settings *config.ListenerTLS
	protocol string // the ALPN name that the listener speaks
	source   source
	acme     *acme                   // nil if no challenge is answered
	trust    *pki.Watched[pki.Trust] // nil without client certificates
	configs  atomic.Pointer[configs]
}

// configs differ in whether they name the listener's protocol. crypto/tls
// refuses a client whose ALPN list shares no name with the server's, and devices
// send all kinds of names; a server that lists none takes them all.
type configs struct{ named, unnamed *tls.Config }

func (m *Manager) newServer(cfg *config.Config, l config.Listener, client *acme) (*Server, error) {
	s := &Server{name: l.Name, settings: l.TLS, protocol: "mqtt", acme: client}
	if l.URL.WebSocket() {
		s.protocol = "http/1.1"
	}
	var err error
	if s.source, err = m.sourceFor(cfg, l, client); err != nil {
		return nil, err
	}
	if ca, crl := string(l.TLS.ClientCAFile), string(l.TLS.CRLFile); ca != "" {
		if s.trust, err = pki.Watch(func() (*pki.Trust, error) { return pki.LoadTrust(ca, crl) }, ca, crl); err != nil {
			return nil, err
		}
	}
	s.buildConfigs()
	return s, nil
}

func (s *Server) buildConfigs() {
	unnamed := &tls.Config{
		MinVersion:   s.settings.Version(),
		CipherSuites: s.settings.Suites(),
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return choose(s.source.certificates(), hello)
		},
	}
	if s.trust != nil {
		unnamed.ClientCAs = s.trust.Value().Roots
		unnamed.ClientAuth = tls.RequireAndVerifyClientCert
		if s.settings.ClientAuth == "optional" {
			unnamed.ClientAuth = tls.VerifyClientCertIfGiven
		}
		// Unlike VerifyPeerCertificate, this also runs when a session is resumed.
		unnamed.VerifyConnection = s.refuseRevoked
	}
	named := unnamed.Clone()
	named.NextProtos = []string{s.protocol}
	s.configs.Store(&configs{named, unnamed})
}

// Config returns the configuration for one client. It suits
// tls.Config.GetConfigForClient, and is the only way to ChallengeProtocol.
func (s *Server) Config(hello *tls.ClientHelloInfo) *tls.Config {
	switch {
	case s.acme != nil && s.acme.isChallenge(hello):
		return s.acme.challengeTLS
	case slices.Contains(hello.SupportedProtos, s.protocol):
		return s.configs.Load().named
	}
	return s.configs.Load().unnamed
}

func (s *Server) refuseRevoked(state tls.ConnectionState) error {
	return s.trust.Value().CheckChains(state.VerifiedChains)
}

// Revoked reports whether the listener's lists revoke a certificate.
func (s *Server) Revoked(issuer pki.Issuer, serial string) bool {
	return s.trust != nil && s.trust.Value().Revoked(issuer, serial)
}

// ClientName returns the part of a client certificate that names its holder,
// or "" if it lacks that part.
func (s *Server) ClientName(cert *x509.Certificate) string {
	switch kind := s.settings.ClientName; {
	case kind == "cn":
		return cert.Subject.CommonName
	case kind == "subject":
		return cert.Subject.String()
	case kind == "dns" && len(cert.DNSNames) > 0:
		return cert.DNSNames[0]
	case kind == "email" && len(cert.EmailAddresses) > 0:
		return cert.EmailAddresses[0]
	case kind == "uri" && len(cert.URIs) > 0:
		return cert.URIs[0].String()
	}
	return ""
}

// refresh picks up changed files, and reports whether trust in clients changed.
func (s *Server) refresh(log zerolog.Logger) bool {
	changed, err := s.source.refresh()
	if err != nil {
		log.Error().Str("listener", s.name).Err(err).Msg("cannot load a changed certificate; keeping the last good one")
	}
	if changed {
		log.Info().Str("listener", s.name).Msg("serving a new certificate")
	}
	if s.trust == nil {
		return false
	}
	if changed, err = s.trust.Refresh(); err != nil {
		log.Error().Str("listener", s.name).Err(err).Msg("cannot load changed client CAs or revocation lists; keeping the last good ones")
	}
	if changed {
		s.buildConfigs()
		log.Info().Str("listener", s.name).Msg("applied changed client CAs and revocation lists")
	}
	return changed
}
