package upstream_test

import (
	"crypto/tls"
	"net/url"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/upstream"
)

// Held sessions store these names, so their spelling must never change.
func TestAddressesKeepTheirSpellingAndHoldNoToken(t *testing.T) {
	t.Parallel()
	cfg := upstream.Config{URLs: []*url.URL{{Scheme: "wss", Host: "Broker.example:443", Path: "/mqtt", RawQuery: "token=secret"}}}
	got := cfg.Addresses()
	cfg.TLS = &tls.Config{ServerName: "tenant.example"}
	got = append(got, cfg.Addresses()...)
	if want := []string{"wss://broker.example:443/mqtt", "wss://broker.example:443/mqtt as tenant.example"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
