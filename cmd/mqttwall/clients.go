package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/mqttwall/mqttwall/internal/admin/api"
)

type clientsCmd struct {
	List clientsListCmd `cmd:"" default:"withargs" help:"List the clients that are connected to this node."`
	Kick clientsKickCmd `cmd:"" help:"End a client's connection. It may come back; see blocks."`
}

type clientsListCmd struct {
	queryFlags
	matchFlag
}

func (c *clientsListCmd) Run(ctx context.Context) error {
	return list(ctx, &c.queryFlags, "clients", c.params(), table[api.Client]{
		header: "CLIENT ID,USER,ADDRESS,LISTENER,UPSTREAM,VERSION,PATH,SINCE,SERIAL", empty: "No clients.",
		row: func(c api.Client) []string {
			return []string{c.Exact(), c.Username, c.Remote.String(), c.Listener, c.Upstream, c.Version, c.Path, stamp(c.Since), fmt.Sprint(c.Serial)}
		},
	})
}

type clientsKickCmd struct {
	queryFlags
	ClientID string `arg:"" optional:"" help:"The client id."`
	Serial   string `placeholder:"N" help:"The connection's serial number, in place of a client id."`
}

func (c *clientsKickCmd) Validate() error {
	if (c.ClientID == "") == (c.Serial == "") {
		return errors.New("give either a client id or --serial")
	}
	return nil
}

func (c *clientsKickCmd) Run(ctx context.Context) error {
	return c.change(ctx, "clients/kick", url.Values{"client_id": {c.ClientID}, "serial": {c.Serial}}, "Kicked.")
}
