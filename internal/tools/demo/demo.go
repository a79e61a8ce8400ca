// Package demo plays three faults against a lenient broker, first directly and
// then through the real proxy, all on loopback.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/proxy"
)

// Options shape a demo.
type Options struct {
	Once bool      // end after the comparison
	Port uint16    // mqttwall's; 0 picks a free one
	Out  io.Writer // for the comparison and the audit log
	Log  io.Writer // for mqttwall's warnings
}

const configFormat = `data_dir = "data"

[[listener]]
url = "mqtt://127.0.0.1:%d"

[[upstream]]
url = "mqtt://%s"
profile = "wolfmqtt-2.0"

[log]
level = "warn"

[admin]
listen = "127.0.0.1:0"
token_file = "admin.token"
`

// Run shows the comparison and then, unless Once is set, serves until ctx ends.
// With Once it fails if a fault was not mended.
func Run(ctx context.Context, options Options) error { return run(ctx, options, "") }

func run(ctx context.Context, options Options, moreConfig string) (err error) {
	broker, err := lenient.Listen("127.0.0.1:0", lenient.Options{Faults: lenient.WolfMQTT()})
	if err != nil {
		return fmt.Errorf("cannot start the broker: %w", err)
	}
	defer broker.Stop()
	dir, err := os.MkdirTemp("", "mqttwall-demo-")
	if err != nil {
		return fmt.Errorf("cannot make a folder for the sessions: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	cfg, err := proxy.ParseConfig([]byte(fmt.Sprintf(configFormat, options.Port, broker.Addr())+moreConfig), dir)
	if err != nil {
		return err
	}
	audit := &heldBack{}
	server, err := proxy.New(cfg, proxy.Options{Log: options.Log, Audit: audit})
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
	return show(ctx, options, audit, places{
		broker: netip.MustParseAddrPort(broker.Addr()), wall: server.Addresses()[0].AddrPort,
		page: api.PageURL(server.AdminURL(), token),
	})
}

// places are where the demo's parts can be reached.
type places struct {
	broker, wall netip.AddrPort
	page         string
}

func show(ctx context.Context, options Options, audit *heldBack, at places) error {
	fmt.Fprintf(options.Out, "A broker with the faults of wolfMQTT 2.0 is on %s, and mqttwall is in front of it on %s.\n\n", at.broker, at.wall)
	rows, err := compare(ctx, at.broker, at.wall)
	if err != nil {
		return err
	}
	verdict := rows.write(options.Out)
	if !options.Once {
		invite(options.Out, at)
	}
	fmt.Fprint(options.Out, "\nmqttwall's audit log:\n")
	audit.flushTo(options.Out)
	if options.Once {
		return verdict
	}
	<-ctx.Done()
	return nil
}

func invite(out io.Writer, at places) {
	fmt.Fprintf(out, `
Both stay up until Ctrl-C. Try your own client: subscribe and leave, publish, and come back.

  mosquitto_sub -h %[1]s -p %[2]d -i me -c -q 1 -t demo -E
  mosquitto_pub -h %[1]s -p %[2]d -q 1 -t demo -m "while you were away"
  mosquitto_sub -h %[1]s -p %[2]d -i me -c -q 1 -t demo

On the broker's own port, %[3]d, and under another id, the message is lost.

The status page: %[4]s
`, at.wall.Addr(), at.wall.Port(), at.broker.Port(), at.page)
}
