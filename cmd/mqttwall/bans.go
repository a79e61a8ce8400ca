package main

import (
	"context"
	"net/url"

	"github.com/mqttwall/mqttwall/internal/gate/guard"
)

type bansCmd struct {
	List bansListCmd `cmd:"" default:"withargs" help:"List this node's bans."`
	Lift bansLiftCmd `cmd:"" help:"Lift the ban on an address."`
}

type bansListCmd struct{ queryFlags }

func (c *bansListCmd) Run(ctx context.Context) error {
	return list(ctx, &c.queryFlags, "bans", nil, table[guard.Ban]{
		header: "NETWORK,FOR,SINCE,UNTIL", empty: "No bans.",
		row: func(b guard.Ban) []string {
			return []string{b.Network.String(), string(b.Offence), stamp(b.Since), stamp(b.Until)}
		},
	})
}

type bansLiftCmd struct {
	queryFlags
	Address string `arg:"" help:"An IP address, or a network from the list."`
}

func (c *bansLiftCmd) Run(ctx context.Context) error {
	return c.change(ctx, "bans/lift", url.Values{"address": {c.Address}}, "Lifted.")
}
