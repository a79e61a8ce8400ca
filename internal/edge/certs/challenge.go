package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/edge/httpcap"
)

// Limits of the server that answers http-01, which anyone can reach. Its descriptors come out of
// the same reserve as the store's.
const (
	maxChallengeConns = 8
	challengeTimeout  = 10 * time.Second
)

// answerChallenges keeps answering for as long as the process runs, and not
// only during its own orders: the CA may reach a node that is not the one ordering.
func (a *acme) answerChallenges(settings *config.ACME) error {
	// Challenges are stored by name and not by key type, so any keeper finds them.
	k := a.keepers[0]
	if settings.Challenge == config.ChallengeTLSALPN {
		a.challengeTLS = &tls.Config{
			MinVersion:     tls.VersionTLS12,
			NextProtos:     []string{ChallengeProtocol},
			GetCertificate: k.magic.GetCertificate,
			// A ticket from here would stand for a handshake without a client certificate.
			SessionTicketsDisabled: true,
		}
	}
	if settings.Challenge != config.ChallengeHTTP {
		return nil
	}
	socket, err := new(net.ListenConfig).Listen(context.Background(), "tcp", settings.HTTPListen)
	if err != nil {
		return fmt.Errorf("cannot answer the ACME challenge http-01: %w; free the port, set http_listen, or use another challenge", err)
	}
	a.challengeWeb = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			host, _, err := net.SplitHostPort(r.Host)
			if err != nil {
				host = r.Host
			}
			if !a.manages(host) || !k.issuer.HandleHTTPChallenge(w, r) {
				http.NotFound(w, r)
			}
		}),
		ReadTimeout: challengeTimeout, WriteTimeout: challengeTimeout, MaxHeaderBytes: 8 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	a.challengeWeb.SetKeepAlivesEnabled(false)
	capped := httpcap.Wrap(socket, a.challengeWeb, maxChallengeConns)
	a.working.Go(func() { _ = a.challengeWeb.Serve(capped) })
	return nil
}

// isChallenge reports whether a hello is as a CA sends it (RFC 8737, section 3).
func (a *acme) isChallenge(hello *tls.ClientHelloInfo) bool {
	return a.challengeTLS != nil && slices.Equal(hello.SupportedProtos, []string{ChallengeProtocol}) && a.manages(hello.ServerName)
}

// manages keeps names that strangers make up away from the storage.
func (a *acme) manages(name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for domain := range a.domains {
		// An address is asked for by its reverse name in TLS (RFC 8738, section 6).
		reverse, _ := dns.ReverseAddr(domain)
		if name == domain || name == "["+domain+"]" || name+"." == reverse {
			return true
		}
	}
	return false
}
