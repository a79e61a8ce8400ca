// Command bench measures mqttwall beside HAProxy, nginx, mosquitto and nats-server.
// make bench installs those and runs it; make bench BENCH=--help lists its flags.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/mqttwall/mqttwall/internal/test/bench"
)

type flags struct {
	Rows          []string      `arg:"" optional:"" help:"Any of ${rows} (default: all but the budgets)."`
	Binary        string        `required:"" placeholder:"FILE" help:"The mqttwall to measure. The last one given counts."`
	Dir           string        `type:"existingdir" default:"." help:"Where stores are kept meanwhile. It must be on a real disk."`
	Repeats       int           `placeholder:"N" help:"Runs of each side (default: by row)."`
	Duration      time.Duration `default:"2.5s" help:"How long each run sends."`
	Quiet         time.Duration `default:"5s" help:"How long connections stay idle before memory is read."`
	Shrink        int           `default:"1" help:"Divide every count and rate by this."`
	Without       []string      `enum:"haproxy,nginx,nats-server" placeholder:"PROGRAM" help:"Leave out any of ${enum}."`
	Broker        string        `placeholder:"COMMAND" help:"Run this in mosquitto's place in the shared link's rows, but for shared-fanout. It is split at spaces, and must listen on 127.0.0.1 at ${port}."`
	BrokerProfile string        `placeholder:"NAME" help:"The upstream's profile for that broker."`
	Perf          string        `type:"existingdir" xor:"profile" placeholder:"DIR" help:"Write profiles of mqttwall here with perf."`
	Pprof         string        `type:"existingdir" xor:"profile" placeholder:"DIR" help:"Write CPU and heap profiles here. The binary needs the build tag \"profile\"."`
	Verbose       bool          `short:"v" help:"Name each run as it starts."`
}

func (f *flags) Validate() error {
	if f.Repeats < 0 || f.Duration <= 0 || f.Quiet < 0 || f.Shrink < 1 {
		return errors.New("--duration and --shrink must be above 0, and --repeats and --quiet not below")
	}
	if (f.Broker != "" || f.BrokerProfile != "") && !strings.Contains(f.Broker, bench.PortMark) {
		return errors.New("--broker must be a command with " + bench.PortMark + " where its port goes")
	}
	return nil
}

func main() {
	var f flags
	command := kong.Parse(&f, kong.Name("bench"), kong.Vars{"rows": strings.Join(bench.RowNames(), ", "), "port": bench.PortMark})
	command.FatalIfErrorf(f.run())
}

func (f *flags) run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// As a file flag, --binary would keep its first value, which is the one that make bench gives.
	binary, err := filepath.Abs(f.Binary)
	if err != nil {
		return err
	}
	options := bench.Options{
		Binary: binary, Dir: f.Dir, Rows: f.Rows, Without: f.Without, Repeats: f.Repeats, Duration: f.Duration, Quiet: f.Quiet,
		Shrink: f.Shrink, PerfDir: f.Perf, PprofDir: f.Pprof, Report: os.Stdout, Progress: io.Discard,
		Broker: strings.Fields(f.Broker), BrokerProfile: f.BrokerProfile,
	}
	if f.Verbose {
		options.Progress = os.Stderr
	}
	return bench.Run(ctx, options)
}
