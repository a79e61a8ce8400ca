package testca

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// These tests name other addresses only as text. What they dial is their own.

func TestOnlyLoopbackIsAllowed(t *testing.T) {
	for addr, want := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "192.0.2.1:1": false, "[2001:db8::1]:1": false, "0.0.0.0:1": false, "ca.example.test:1": false,
	} {
		if got := isLoopback(addr); got != want {
			t.Errorf("isLoopback(%q) = %t", addr, got)
		}
	}
}

func TestGuardStopsADialThatItDoesNotAllow(t *testing.T) {
	own := httptest.NewServer(http.NotFoundHandler())
	defer own.Close()
	addr := own.Listener.Addr().String()
	for _, allowed := range []bool{true, false} {
		g := &loopbackGuard{allows: func(string) bool { return allowed }}
		connected := false
		var dial sync.WaitGroup
		dial.Go(func() {
			if conn, err := new(net.Dialer).DialContext(g.context(t.Context()), "tcp", addr); err == nil {
				connected = conn.Close() == nil
			}
		})
		dial.Wait()
		if noted := slices.Contains(g.noted(), "a dial to tcp "+addr); connected != allowed || noted == allowed {
			t.Errorf("allowed %t: connected %t, noted %q", allowed, connected, g.noted())
		}
	}
}

func TestGuardNotesLookUpsAndProxiedRequests(t *testing.T) {
	g := new(loopbackGuard)
	_, err := g.resolver().Dial(t.Context(), "udp", testbed.Addr(t))
	answer := httptest.NewRecorder()
	g.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://ca.example.test/", http.NoBody))
	want := []string{"a look-up in the system's DNS", "an HTTP request for ca.example.test"}
	if err == nil || answer.Code != http.StatusForbidden || !slices.Equal(g.noted(), want) {
		t.Errorf("look-up: %v, request: %d, noted: %q", err, answer.Code, g.noted())
	}
}
