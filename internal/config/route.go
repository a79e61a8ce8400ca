package config

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/upstream"
)

// Route sends the clients that meet all its conditions to an upstream. The first route that
// matches wins. In each list, `*` matches any run of characters.
type Route struct {
	// Upstream is the name of the upstream.
	Upstream string `toml:"upstream" required:"true"`
	// Listeners matches the listener's name.
	Listeners []string `toml:"listeners"`
	// ServerNames matches the name that the client sent in its TLS handshake (SNI).
	ServerNames []string `toml:"server_names"`
	// ClientIDs matches the client id.
	ClientIDs []string `toml:"client_ids"`
	// Usernames matches the user name, which is the verified one if a login method has checked the client.
	Usernames []string `toml:"usernames"`
}

func (r *Route) check(p problems) {
	var upstreams, listeners []string
	for _, u := range p.config.Upstreams {
		upstreams = append(upstreams, u.Name)
	}
	if !slices.Contains(upstreams, r.Upstream) {
		p.Errorf("upstream", "no upstream is named %q%s", r.Upstream, tomlbind.DidYouMean(r.Upstream, upstreams))
	}
	for _, l := range p.config.Listeners {
		listeners = append(listeners, l.Name)
	}
	for _, pattern := range r.Listeners {
		if !slices.ContainsFunc(listeners, func(name string) bool { return glob.Match(pattern, name) }) {
			p.Errorf("listeners", "no listener is named %q%s", pattern, tomlbind.DidYouMean(pattern, listeners))
		}
	}
	last := r == &p.config.Routes[len(p.config.Routes)-1]
	if !last && len(r.Listeners)+len(r.ServerNames)+len(r.ClientIDs)+len(r.Usernames) == 0 {
		p.Warnf("", "has no condition, so the routes after it never match")
	}
}

// Routing returns the upstreams and routes as package upstream takes them.
func (c *Config) Routing() upstream.Routing {
	var routing upstream.Routing
	for i := range c.Upstreams {
		routing.Upstreams = append(routing.Upstreams, c.Upstreams[i].build())
	}
	for _, route := range c.Routes {
		routing.Routes = append(routing.Routes, upstream.Route(route))
	}
	return routing
}
