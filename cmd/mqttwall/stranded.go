package main

import (
	"context"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/hold"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/upstream"
)

// findStranded returns the stored sessions that would have no upstream under cfg. With an error,
// it returns those that it had found by then.
func findStranded(ctx context.Context, cfg *config.Config) (stranded api.Stranded, err error) {
	upstreams := describeUpstreams(cfg.Routing())
	err = open.Survey(ctx, cfg, func(stored store.Session) {
		machine, err := session.Decode(stored.ClientID, stored.State, nil, 0)
		if err != nil {
			return // A damaged session runs under no config, and the node reports it.
		}
		if _, exists := machine.Owner(); !exists {
			return
		}
		if up, found := hold.FindUpstream(machine.Upstream(), upstreams); !found {
			stranded.Add(stored.ClientID, up.Name)
		}
	})
	return stranded, err
}

// describeUpstreams spells addresses as upstream.Upstream.Addresses does. It builds no router, as
// that would probe the brokers.
func describeUpstreams(routing upstream.Routing) (all []session.Upstream) {
	for _, cfg := range routing.Upstreams {
		all = append(all, session.Upstream{Name: cfg.Name, Addresses: cfg.Addresses()})
	}
	return all
}
