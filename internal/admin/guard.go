package admin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// contentPolicy lets the page load its own files and call its own server. With no
// trusted type, a browser also refuses every way of turning text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func ownHosts(cfg config.Admin) []string {
	listen, _, _ := net.SplitHostPort(cfg.Listen) // the config's check has passed it
	// No browser sends an empty Host, but load balancers' health checks do.
	hosts := append([]string{"", "localhost", listen}, cfg.Hosts...)
	for i, host := range hosts {
		hosts[i] = canonicalHost(host)
	}
	return hosts
}

func canonicalHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// ownHost keeps out a web page whose name has been pointed at this server. That takes a name, so any IP address passes.
func (s *Server) ownHost(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || slices.Contains(s.hosts, canonicalHost(host))
}

// ownOrigin ignores the scheme, which a proxy that ends TLS changes.
func ownOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	return origin == "" || strings.EqualFold(origin, "http://"+r.Host) || strings.EqualFold(origin, "https://"+r.Host)
}

// guard is what every request passes.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serving.RLock()
		defer s.serving.RUnlock()
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		switch {
		case s.ctx.Err() != nil:
			writeError(w, failure(http.StatusServiceUnavailable, "mqttwall is stopping"))
		case !s.ownHost(r):
			writeError(w, failure(http.StatusForbidden, "this server does not answer to that host name; list it in [admin] hosts"))
		case !ownOrigin(r):
			writeError(w, failure(http.StatusForbidden, "requests from another origin are refused"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) requireToken(next func(http.ResponseWriter, *http.Request, access)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if granted := s.secrets.accessOf(r); granted != noAccess {
			next(w, r, granted)
			return
		}
		const why = "the admin token is missing or wrong"
		s.auditToken(r, "The admin token is missing or wrong.")
		w.Header().Set("WWW-Authenticate", "Bearer")
		writeError(w, failure(http.StatusUnauthorized, why))
	})
}

func (s *Server) refuseReadOnly(r *http.Request, deed string) error {
	s.auditToken(r, "The read-only token may not "+deed+".")
	return failure(http.StatusForbidden, "the read-only token may not %s", deed)
}

func (s *Server) auditToken(r *http.Request, detail string) {
	s.node.Audit.Write(audit.Record{
		Event: audit.Denied, Rule: "admin.token", Action: gate.ActionDeny, Listener: listenerName, Remote: remoteOf(r), Detail: detail,
	})
}

func remoteOf(r *http.Request) netip.AddrPort {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // a TCP peer always has one
	return remote
}
