package main

import (
	"crypto/tls"
	"net/url"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/upstream"
)

func TestCheckSpellsAddressesAsANodeStoresThem(t *testing.T) {
	t.Parallel()
	addr := testbed.Addr(t)
	routing := upstream.Routing{Upstreams: []upstream.Config{
		{Name: "pool", URLs: []*url.URL{{Scheme: "mqtt", Host: addr}, {Scheme: "ws", Host: addr, Path: "/MQTT", RawQuery: "token=secret"}}},
		{Name: "secure", URLs: []*url.URL{{Scheme: "mqtts", Host: addr}}, TLS: &tls.Config{ServerName: "tenant.example"}},
	}}
	router := upstream.NewRouter(routing, upstream.Hooks{})
	defer router.Close()
	described := describeUpstreams(routing)
	for i, up := range router.All() {
		if described[i].Name != up.Name() || !slices.Equal(described[i].Addresses, up.Addresses()) {
			t.Errorf("check has %q, and a node has %s at %q", described[i], up.Name(), up.Addresses())
		}
	}
}
