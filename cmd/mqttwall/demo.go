package main

import (
	"context"
	"os"

	"github.com/mqttwall/mqttwall/internal/tools/demo"
)

type demoCmd struct {
	Once bool   `help:"Exit after the comparison, with status 1 if a fault was not mended."`
	Port uint16 `placeholder:"PORT" help:"mqttwall's port on 127.0.0.1 (default: a free one)."`
}

func (c *demoCmd) Run(ctx context.Context) error {
	return demo.Run(ctx, demo.Options{Once: c.Once, Port: c.Port, Out: os.Stdout, Log: os.Stderr})
}
