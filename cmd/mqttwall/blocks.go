package main

import (
	"context"
	"net/http"
	"net/url"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
)

type blocksCmd struct {
	List blocksListCmd `cmd:"" default:"withargs" help:"List the blocks."`
	Add  blocksAddCmd  `cmd:"" help:"Keep a client out until the block is lifted: end its connection and link, and forget its credentials."`
	Lift blocksLiftCmd `cmd:"" help:"Lift a block."`
}

type blocksListCmd struct{ queryFlags }

func (c *blocksListCmd) Run(ctx context.Context) error {
	return list(ctx, &c.queryFlags, "blocks", nil, table[guard.Block]{
		header: "KIND,VALUE,SINCE,NOTE", empty: "No blocks.",
		row: func(b guard.Block) []string { return []string{string(b.Kind), b.Value, stamp(b.Since), b.Note} },
	})
}

type blockArgs struct {
	Kind  string `arg:"" enum:"client_id,username,certificate" help:"client_id, username or certificate."`
	Value string `arg:"" help:"The whole id or name; for a certificate, its SHA-256 fingerprint, subject or common name."`
}

type blocksAddCmd struct {
	queryFlags
	blockArgs
	Note string `placeholder:"TEXT" help:"Why, for the list."`
}

func (c *blocksAddCmd) Run(ctx context.Context) error {
	params := url.Values{"kind": {c.Kind}, "value": {c.Value}, "note": {c.Note}}
	return ask(ctx, &c.queryFlags, http.MethodPost, "blocks/add", params, func(ended api.Blocked) error {
		return say("Blocked. On this node, connections ended: %d; held sessions cut off: %d.", ended.Connections, ended.Sessions)
	})
}

type blocksLiftCmd struct {
	queryFlags
	blockArgs
}

func (c *blocksLiftCmd) Run(ctx context.Context) error {
	return c.change(ctx, "blocks/lift", url.Values{"kind": {c.Kind}, "value": {c.Value}}, "Lifted.")
}
