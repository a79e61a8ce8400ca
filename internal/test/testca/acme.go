package testca

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The external account that an ACME CA knows.
const (
	EABKeyID = "fleet"
	EABKey   = "dGhlIGtleSBvZiB0aGUgZXh0ZXJuYWwgYWNjb3VudC4"
)

// ACMEOptions set an ACME CA up.
type ACMEOptions struct {
	// Lifetime is that of its certificates; the default is 90 days.
	Lifetime   time.Duration
	RequireEAB bool
}

// ACME is Let's Encrypt's test CA, Pebble, with validation switched on. It
// issues for names in Zone.
type ACME struct {
	DNS *DNS
	// HTTPAddr and TLSAddr are what it dials in place of ports 80 and 443.
	HTTPAddr, TLSAddr string
	// Down makes it answer every request with an error.
	Down atomic.Bool
	// Orders counts the orders that were completed.
	Orders atomic.Int32

	directory, caFile string
	clientTLS         *tls.Config
}

// StartACME needs a TestMain that calls Main.
func StartACME(t testing.TB, options ACMEOptions) *ACME {
	t.Helper()
	if guard == nil {
		t.Fatal("call testca.Main from TestMain, so that no test can reach a public CA")
	}
	a := &ACME{DNS: StartDNS(t), HTTPAddr: testbed.Addr(t), TLSAddr: testbed.Addr(t)}
	if options.Lifetime == 0 {
		options.Lifetime = 90 * 24 * time.Hour
	}
	quiet, store := log.New(io.Discard, "", 0), db.NewMemoryStore()
	testbed.Must(t, store.AddExternalAccountKeyByID(EABKeyID, EABKey))
	issuer := ca.New(quiet, store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: uint64(options.Lifetime.Seconds())}})
	validator := va.New(quiet, Port(a.HTTPAddr), Port(a.TLSAddr), false, a.DNS.Addr, store)
	front := wfe.New(quiet, store, validator, issuer, []string{"ca." + Zone}, false, options.RequireEAB, 0, 0)
	a.clientTLS = Trusting(issuer.GetRootCert(0).Cert)

	own := New(t, "directory CA")
	server := httptest.NewUnstartedServer(a.watch(front.Handler()))
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*own.Server(pki.ECDSA).Certificate}}
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	a.directory, a.caFile = server.URL+wfe.DirectoryPath, own.CertFile
	return a
}

// configurePebble sets what Pebble reads only from the environment. Without
// reuse, every order has to pass its challenge.
func configurePebble() {
	for name, value := range map[string]string{
		"PEBBLE_VA_ALWAYS_VALID": "0", "PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0", "PEBBLE_AUTHZREUSE": "0",
	} {
		_ = os.Setenv(name, value)
	}
}

func (a *ACME) watch(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		if strings.HasPrefix(r.URL.Path, "/finalize-order/") {
			a.Orders.Add(1)
		}
		next.ServeHTTP(w, r)
	})
}

// TOML returns an [acme] table for this CA, but for its http_listen or
// tls_alpn_port. More keys may follow it.
func (a *ACME) TOML() string {
	return fmt.Sprintf("[acme]\nemail = \"ops@example.test\"\ndirectory = %q\nca_file = %q\n", a.directory, a.caFile)
}

// ClientTLS trusts the certificates that this CA issues, and asks for name.
func (a *ACME) ClientTLS(name string) *tls.Config {
	cfg := a.clientTLS.Clone()
	cfg.ServerName = name
	return cfg
}

// Port returns the port of an ip:port.
func Port(addr string) int { return int(netip.MustParseAddrPort(addr).Port()) }
