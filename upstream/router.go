package upstream

import (
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mqttwall/mqttwall/internal/glob"
)

// Routing is a set of upstreams with distinct names, and the routes to them.
// The first upstream takes the clients that no route matches.
type Routing struct {
	Upstreams []Config
	Routes    []Route
}

// Route sends the clients that meet all its conditions to the named upstream.
// A condition is met if it is empty or one of its patterns matches; in a
// pattern, * stands for any run of characters.
type Route struct {
	Upstream                                     string
	Listeners, ServerNames, ClientIDs, Usernames []string
}

// Request is what a route can see of a client.
type Request struct {
	Listener, SNI, ClientID, Username string
}

// Hooks are optional.
type Hooks struct {
	// WrapTCP replaces the socket below the TLS of an mqtts or wss connection, before
	// any byte is sent.
	WrapTCP func(*net.TCPConn) net.Conn
	// HealthChanged is told when an address goes down or comes back. It must
	// not call Update or Close.
	HealthChanged func(upstream string, health Health)
}

// Router owns upstreams and picks one for each client. It is safe for
// concurrent use.
type Router struct {
	hooks Hooks
	table atomic.Pointer[table]

	mu sync.Mutex
	// known keeps removed upstreams too, so that one that comes back is the
	// same Upstream to those who still hold it.
	known map[string]*Upstream
}

type table struct {
	upstreams []*Upstream
	routes    []Route
}

// NewRouter starts the health checks, which run until Close.
func NewRouter(routing Routing, hooks Hooks) *Router {
	r := &Router{hooks: hooks, known: map[string]*Upstream{}}
	r.Update(routing)
	return r
}

// Update changes what later calls see, and closes no connection. An upstream
// that is left out can still be dialled by those who hold it.
func (r *Router) Update(routing Routing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopChecks()
	next := &table{routes: slices.Clone(routing.Routes)}
	for i := range next.routes {
		route := &next.routes[i]
		route.ServerNames = slices.Clone(route.ServerNames)
		for j, name := range route.ServerNames {
			route.ServerNames[j] = strings.ToLower(name)
		}
	}
	for _, cfg := range routing.Upstreams {
		u := r.known[cfg.Name]
		if u == nil {
			u = &Upstream{name: cfg.Name, hooks: r.hooks}
			r.known[cfg.Name] = u
		}
		u.configure(cfg)
		next.upstreams = append(next.upstreams, u)
	}
	r.table.Store(next)
}

// Close stops the health checks.
func (r *Router) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopChecks()
}

func (r *Router) stopChecks() {
	for _, u := range r.known {
		u.stopChecks()
	}
}

// Route returns the upstream of the first matching route, or else the first
// upstream. It returns nil only if that upstream does not exist.
func (r *Router) Route(req Request) *Upstream {
	t := r.table.Load()
	sni := strings.ToLower(req.SNI)
	for _, route := range t.routes {
		if meets(route.Listeners, req.Listener) && meets(route.ServerNames, sni) &&
			meets(route.ClientIDs, req.ClientID) && meets(route.Usernames, req.Username) {
			return t.named(route.Upstream)
		}
	}
	if len(t.upstreams) == 0 {
		return nil
	}
	return t.upstreams[0]
}

func meets(patterns []string, value string) bool {
	return len(patterns) == 0 || glob.MatchAny(patterns, value)
}

// Named returns the upstream with that name, or nil.
func (r *Router) Named(name string) *Upstream { return r.table.Load().named(name) }

// All returns the upstreams in the configured order.
func (r *Router) All() []*Upstream { return slices.Clone(r.table.Load().upstreams) }

func (t *table) named(name string) *Upstream {
	for _, u := range t.upstreams {
		if u.name == name {
			return u
		}
	}
	return nil
}
