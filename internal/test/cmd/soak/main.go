// Command soak checks that mqttwall loses nothing while its processes are killed
// and its sockets cut. Run it in the checkout: go run ./internal/test/cmd/soak --help.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/soak"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/upstream"
)

type flags struct {
	Faults      int            `default:"200" help:"How many faults to inject."`
	Seed        uint64         `help:"Repeat a run's faults (default: a random seed)."`
	Time        time.Duration  `default:"15m" help:"Begin no fault after this long."`
	Devices     int            `default:"3" help:"How many devices take part."`
	MQTTVersion string         `name:"mqtt-version" default:"3.1.1" enum:"3.1,3.1.1,5.0" help:"One of ${enum}."`
	Cluster     bool           `help:"Instead of one mqttwall, three on one PostgreSQL behind HAProxy."`
	Shared      bool           `help:"Put all devices on a shared link."`
	Only        *regexp.Regexp `placeholder:"REGEXP" help:"Inject only the faults whose names match."`
	Upstream    []string       `placeholder:"LINE" sep:"none" help:"A further line of the [[upstream]] table."`
	Broker      string         `placeholder:"COMMAND" help:"Instead of mosquitto, a broker that listens on 127.0.0.1:{port} only. The command is split at spaces."`
	Mosquitto   []string       `placeholder:"LINE" help:"A further line of mosquitto's config."`
	Profile     string         `help:"The broker's profile in [[upstream]]."`
	Queueless   bool           `help:"The broker neither queues nor resends for a client that is away."`
}

func (f *flags) Validate() error {
	if f.Faults < 0 || f.Devices < 1 || f.Time <= 0 {
		return errors.New("--devices and --time must be above 0, and --faults not below")
	}
	if _, known := upstream.Profiles()[f.Profile]; f.Profile != "" && !known {
		return fmt.Errorf("there is no profile %q", f.Profile)
	}
	return nil
}

func main() {
	var f flags
	command := kong.Parse(&f, kong.Name("soak"))
	command.FatalIfErrorf(f.soak())
}

func (f *flags) soak() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options, err := f.options()
	if err != nil {
		return err
	}
	fmt.Printf("seed %d, MQTT %s\n", options.Seed, options.Version)
	result, err := soak.Run(ctx, options)
	if err == nil {
		fmt.Print(result)
	}
	if err == nil && len(result.Violations) > 0 {
		err = errors.New("a promise was broken")
	}
	if err != nil {
		return fmt.Errorf("%w (the logs and the journal are in %s)", err, options.Dir)
	}
	return os.RemoveAll(options.Dir)
}

func (f *flags) options() (options soak.Options, err error) {
	options = soak.Options{
		Faults: f.Faults, Seed: f.Seed, Limit: f.Time, Devices: f.Devices, Version: probe.Versions[f.MQTTVersion],
		Broker: strings.Fields(f.Broker), Mosquitto: strings.Join(f.Mosquitto, "\n"), Profile: f.Profile, Deploy: soak.Single,
		Shared: f.Shared, Only: f.Only, Upstream: strings.Join(f.Upstream, "\n"),
		Traits:   soak.Traits{Queueless: f.Queueless, QoS2AtPublish: upstream.Profiles()[f.Profile].QoS2AtPublish},
		Progress: func(number int, fault string) { fmt.Fprintf(os.Stderr, "[%d/%d] %s\n", number, f.Faults, fault) },
	}
	if f.Cluster {
		options.Deploy = soak.Cluster
	}
	if f.Seed == 0 {
		options.Seed = rand.Uint64()
	}
	if options.Binary, err = rig.Binary(); err == nil {
		options.Dir, err = os.MkdirTemp("", "mqttwall-soak-")
	}
	return options, err
}
