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

	"github.com/mqttwall/mqttwall/internal/lenient"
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
`

// Run shows the comparison and then, unless Once is set, serves until ctx ends.
// With Once it fails if a fault was not mended.
func Run(ctx context.Context, options Options) error { return run(ctx, options, "") }

func run(ctx context.Context, options Options, moreConfig string) (err error) {
	broker, err := lenient.Listen("127.0.0.1:0", lenient.Options{Faults: lenient.WolfMQTT()})
	if err != nil {
		return fmt.Errorf("start the broker: %w", err)
	}
	defer broker.Stop()
	dir, err := os.MkdirTemp("", "mqttwall-demo-")
	if err != nil {
		return fmt.Errorf("make a folder for the sessions: %w", err)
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

	return show(ctx, options, server, netip.MustParseAddrPort(broker.Addr()), audit)
}

func show(ctx context.Context, options Options, server *proxy.Server, broker netip.AddrPort, audit *heldBack) error {
	wall := server.Addresses()[0].AddrPort
	fmt.Fprintf(options.Out, "A broker with the faults of wolfMQTT 2.0 is on %s, and mqttwall is in front of it on %s.\n\n", broker, wall)
	rows, err := compare(ctx, broker, wall)
	if err != nil {
		return err
	}
	verdict := rows.write(options.Out)
	if !options.Once {
		invite(options.Out, wall, broker)
	}
	fmt.Fprint(options.Out, "\nmqttwall's audit log:\n")
	audit.release(options.Out)
	if options.Once {
		return verdict
	}
	<-ctx.Done()
	return nil
}

func invite(out io.Writer, wall, broker netip.AddrPort) {
	fmt.Fprintf(out, `
Both stay up until Ctrl-C. Try your own client: subscribe and leave, publish, and come back.

  mosquitto_sub -h %[1]s -p %[2]d -i me -c -q 1 -t demo -E
  mosquitto_pub -h %[1]s -p %[2]d -q 1 -t demo -m "while you were away"
  mosquitto_sub -h %[1]s -p %[2]d -i me -c -q 1 -t demo

On the broker's own port, %[3]d, and under another id, the message is lost.
`, wall.Addr(), wall.Port(), broker.Port())
}
