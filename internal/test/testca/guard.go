package testca

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// guard is set by Main.
var guard *loopbackGuard

// loopbackGuard stops and notes attempts to leave the machine.
type loopbackGuard struct {
	allows   func(addr string) bool
	mu       sync.Mutex
	attempts []string
}

// Main runs a package's tests, and fails them if one tried to go beyond
// loopback: by a look-up in the system's DNS, by an HTTP request from this
// process or a child, or by any dial under Context.
func Main(m *testing.M) {
	configurePebble()
	// Such tests mostly wait for a CA. The command line still wins.
	_ = flag.Set("test.parallel", "8")
	guard = &loopbackGuard{allows: isLoopback}
	net.DefaultResolver = guard.resolver()
	// Go sends every request to the proxy, but those for loopback.
	trap := httptest.NewServer(guard)
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		_ = os.Setenv(name, trap.URL)
	}
	_ = os.Unsetenv("NO_PROXY")
	_ = os.Unsetenv("no_proxy")
	code := m.Run()
	trap.Close()
	for _, attempt := range guard.noted() {
		fmt.Fprintln(os.Stderr, "FAIL: a test tried to go beyond loopback:", attempt)
		code = 1
	}
	os.Exit(code)
}

// Context returns the test's context with a guard on every dial made under it.
func Context(t testing.TB) context.Context { return guard.context(t.Context()) }

func isLoopback(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	return err == nil && parsed.Addr().IsLoopback()
}

func (g *loopbackGuard) context(parent context.Context) context.Context {
	return httptrace.WithClientTrace(parent, &httptrace.ClientTrace{ConnectStart: func(network, addr string) {
		if !g.allows(addr) {
			g.note("a dial to " + network + " " + addr)
			// The hook cannot refuse, so it does not return.
			runtime.Goexit()
		}
	}})
}

// resolver still knows the names in the hosts file.
func (g *loopbackGuard) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		g.note("a look-up in the system's DNS")
		return nil, errors.New("tests may not use the system's DNS")
	}}
}

func (g *loopbackGuard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.note("an HTTP request for " + r.Host)
	http.Error(w, "tests may not leave loopback", http.StatusForbidden)
}

func (g *loopbackGuard) note(attempt string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.attempts = append(g.attempts, attempt)
}

func (g *loopbackGuard) noted() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.attempts)
}
