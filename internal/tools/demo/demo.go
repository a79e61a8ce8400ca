// Package demo plays faults against a lenient broker, first directly and
// then through the real proxy, all on loopback.
package demo

import (
	"context"
	"fmt"
	"io"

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

// Run shows the comparison and then, unless Once is set, serves until ctx ends.
// With Once it fails if a fault was not mended.
func Run(ctx context.Context, options Options) error { return run(ctx, options, "", sharedLink) }

// run adds moreConfig to the proxy that stays up, and fleetConfig to the one that serves the fleet.
func run(ctx context.Context, options Options, moreConfig, fleetConfig string) error {
	audit := &heldBack{}
	lasting := stage{faults: lenient.WolfMQTT(), port: options.Port, config: moreConfig, outputs: proxy.Options{Log: options.Log, Audit: audit}}
	return lasting.run(ctx, func(at places) error {
		fmt.Fprintf(options.Out, "A broker with the faults of wolfMQTT 2.0 is on %s, and mqttwall is in front of it on %s.\n\n", at.broker, at.wall)
		rows, err := compare(ctx, at.broker, at.wall)
		if err != nil {
			return err
		}
		fleet, err := compareFleet(ctx, fleetConfig, options.Log)
		if err != nil {
			return err
		}
		return show(ctx, options, append(rows, fleet), audit, at)
	})
}

func show(ctx context.Context, options Options, rows comparison, audit *heldBack, at places) error {
	verdict := rows.write(options.Out)
	fmt.Fprintf(options.Out, "\nThe last row has a second such broker with only %d connections, and mqttwall with links = \"shared\".\n", fewConnections)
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

The console: %[4]s
`, at.wall.Addr(), at.wall.Port(), at.broker.Port(), at.page)
}
