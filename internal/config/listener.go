package config

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/gate/auth"
)

// Listener is an address that devices connect to.
type Listener struct {
	// URL is the scheme (mqtt, mqtts, ws or wss), address and port. `0.0.0.0` is every IPv4
	// address; `[::]`, or no address, is every address of both families.
	URL URL `toml:"url" indirect:"true" required:"true"`
	// Name stands for the listener in rules, routes and logs. The default is its URL.
	Name string `toml:"name"`
	// ProxyFrom lists the load balancers. A connection from these networks must start with a
	// PROXY header, version 1 or 2; from anywhere else such a header is not believed.
	ProxyFrom []Network `toml:"proxy_from"`
	// Paths lists the paths that WebSocket clients may ask for; `*` matches any run of
	// characters. The default is the URL's path, or any path if it has none.
	Paths []string `toml:"paths"`
	// Origins lists the web pages that may connect by WebSocket, such as
	// `https://*.example.com`. The default is any. Clients that send no origin are let in.
	Origins []string `toml:"origins"`
	// Auth lists the login methods that this listener takes. The default is all that `[auth]` sets
	// up. An empty list takes none.
	Auth []auth.Method `toml:"auth" oneof:"password_file,jwt,http,certificate"`
	// AllowAnonymous takes the place of that of `[auth]`.
	AllowAnonymous *bool `toml:"allow_anonymous"`
	// HandshakeTimeout bounds the PROXY header and the TLS and WebSocket handshakes together.
	HandshakeTimeout Duration `toml:"handshake_timeout" default:"30s" min:"10ms"`
	// MaxHandshakes is the most TLS handshakes under way at once. Further clients wait.
	MaxHandshakes int `toml:"max_handshakes" default:"1024" min:"1"`

	TLS *ListenerTLS `toml:"tls"`
}

func (l *Listener) check(p problems) {
	if l.Name == "" {
		l.Name = l.URL.String()
	}
	if l.URL.Scheme == "" {
		return
	}
	switch {
	case l.URL.TLS() && l.TLS == nil:
		p.Errorf("url", "%s needs a [listener.tls] table with cert_file and key_file, domains, or local_ca = true", l.URL.Scheme)
	case !l.URL.TLS() && l.TLS != nil:
		p.Errorf("tls", "has no effect on %s://; write the URL with %ss://", l.URL.Scheme, l.URL.Scheme)
	case l.TLS != nil && l.TLS.LocalCA && len(l.TLS.Domains) == 0:
		l.TLS.Domains = localNames(l.URL.Host)
	}
	l.checkWebSocket(p)
	l.checkUnique(p)
	if slices.ContainsFunc(l.ProxyFrom, func(n Network) bool { return n.Bits() == 0 }) {
		p.Warnf("proxy_from", "lets anyone who can reach the port claim any address")
	}
}

func (l *Listener) checkWebSocket(p problems) {
	for _, key := range []string{"paths", "origins"} {
		if p.IsSet(key) && !l.URL.WebSocket() {
			p.Errorf(key, "is for ws and wss only")
		}
	}
	if path, _, _ := strings.Cut(l.URL.Path, "?"); len(l.Paths) == 0 && len(path) > 1 {
		l.Paths = []string{path}
	}
	for _, path := range l.Paths {
		if !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "*") {
			p.Errorf("paths", "%q must start with /", path)
		}
	}
	for i, origin := range l.Origins {
		l.Origins[i] = strings.TrimSuffix(strings.ToLower(origin), "/")
		_, host, hasScheme := strings.Cut(l.Origins[i], "://")
		if (!hasScheme || strings.Contains(host, "/")) && origin != "*" && origin != "null" {
			p.Errorf("origins", `%q is not an origin such as "https://app.example.com"`, origin)
		}
	}
}

func (l *Listener) checkUnique(p problems) {
	for i := range p.config.Listeners {
		earlier := &p.config.Listeners[i]
		switch {
		case earlier == l:
			return
		case l.URL.Port != 0 && earlier.URL.Address() == l.URL.Address():
			p.Errorf("url", "listener[%d] already has the address %s", i+1, l.URL.Address())
		case p.IsSet("name") && earlier.Name == l.Name:
			p.Errorf("name", "listener[%d] already has the name %q", i+1, l.Name)
		}
	}
}

// everyAddress reports whether binding host takes the port on all interfaces.
func everyAddress(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "" || err == nil && addr.IsUnspecified()
}
