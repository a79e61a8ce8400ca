package demo

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/proxy"
)

const configFormat = `data_dir = "data"

[log]
level = "warn"

[admin]
listen = "127.0.0.1:0"
token_file = "admin.token"

[[listener]]
url = "mqtt://127.0.0.1:%d"

[[upstream]]
url = "mqtt://%s"
profile = "wolfmqtt-2.0"
`

// stage is a faulty broker with mqttwall in front of it.
type stage struct {
	faults  lenient.Faults
	port    uint16
	config  string // it begins inside the upstream's table
	outputs proxy.Options
}

// places are where a stage's parts can be reached.
type places struct {
	broker, wall netip.AddrPort
	page         string
}

// run keeps the stage up while play runs, and leaves nothing behind.
func (s stage) run(ctx context.Context, play func(places) error) (err error) {
	broker, err := lenient.Listen("127.0.0.1:0", lenient.Options{Faults: s.faults})
	if err != nil {
		return fmt.Errorf("cannot start the broker: %w", err)
	}
	defer broker.Stop()
	dir, err := os.MkdirTemp("", "mqttwall-demo-")
	if err != nil {
		return fmt.Errorf("cannot make a folder for the sessions: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	cfg, err := proxy.ParseConfig([]byte(fmt.Sprintf(configFormat, s.port, broker.Addr())+s.config), dir)
	if err != nil {
		return err
	}
	server, err := proxy.New(cfg, s.outputs)
	if err != nil {
		return err
	}
	// The proxy outlives an interrupt until the probes have cleaned up.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error, 1)
	go func() { stopped <- server.Run(serving) }()
	defer func() { stop(); err = errors.Join(err, <-stopped) }()

	token, err := api.ReadToken(filepath.Join(dir, "admin.token"))
	if err != nil {
		return err
	}
	return play(places{
		broker: netip.MustParseAddrPort(broker.Addr()), wall: server.Addresses()[0].AddrPort,
		page: api.PageURL(server.AdminURL(), token),
	})
}
