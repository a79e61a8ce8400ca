package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/proxy"
)

type runCmd struct {
	Config   string `short:"c" env:"MQTTWALL_CONFIG" placeholder:"FILE" help:"The config file. SIGHUP reads it again."`
	Upstream string `placeholder:"URL" help:"Run without a config file, in front of this broker: mqtt://HOST:PORT."`
	Listen   string `placeholder:"URL" help:"With --upstream, where devices connect (default: ${default_listen})."`
	DataDir  string `placeholder:"DIR" help:"With --upstream, where sessions are kept (default: the system's state folder)."`
}

func (c *runCmd) Validate(parsed *kong.Context) error {
	typed := slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == "config" })
	switch {
	case c.Config == "" && c.Upstream == "":
		return errors.New("give either --config FILE or --upstream mqtt://HOST:PORT")
	case typed && c.Config != "" && c.Upstream+c.Listen+c.DataDir != "":
		return errors.New("--upstream, --listen and --data-dir do not go with --config; set them in the file")
	case c.Upstream == "" && c.Listen+c.DataDir != "":
		return errors.New("--listen and --data-dir do not go with the file that MQTTWALL_CONFIG names; set them there, or give --upstream")
	}
	return nil
}

func (c *runCmd) Run(ctx context.Context) error {
	// Unless handled, either signal would end the process: SIGHUP during a long start, and
	// SIGPIPE when the reader of a log goes away.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	cfg, err := c.load()
	if err != nil {
		return err
	}
	server, err := proxy.New(cfg, proxy.Options{OwnsProcess: true})
	if err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Run(ctx) }()
	notifySystemd(daemon.SdNotifyReady)
	for {
		select {
		case <-hangups:
			notifySystemd(reloadingNotice())
			_, _ = server.ReloadFile() // it logs the outcome, and serves on either way
			notifySystemd(daemon.SdNotifyReady)
		case <-ctx.Done():
			notifySystemd(daemon.SdNotifyStopping)
			return <-stopped
		case err := <-stopped:
			notifySystemd(daemon.SdNotifyStopping)
			return err
		}
	}
}

// flagsByKey lets a mistake in a flag be told by the name that was typed.
var flagsByKey = map[string]string{"listener": "--listen", "upstream": "--upstream", "data_dir": "--data-dir"}

func (c *runCmd) load() (*proxy.Config, error) {
	if c.Upstream == "" {
		return proxy.LoadConfig(c.Config)
	}
	if c.Config != "" {
		fmt.Fprintln(os.Stderr, "mqttwall: warning: --upstream runs without a config file, so MQTTWALL_CONFIG is ignored")
	}
	cfg, err := proxy.SimpleConfig(c.Upstream, c.Listen, c.DataDir)
	if mistakes, ok := errors.AsType[*config.Error](err); ok {
		for i, p := range mistakes.Problems {
			section, key, _ := strings.Cut(p.Key, "[1].")
			if flag := flagsByKey[section]; flag != "" && (key == "" || key == "url") {
				mistakes.Problems[i].Key = "mqttwall: " + flag
			} else if flag != "" {
				mistakes.Problems[i].Key = "mqttwall: this " + flag + " needs a config file: " + key
			}
		}
	}
	return cfg, err
}

// notifySystemd does nothing outside systemd. A notice that is lost shows there as a time-out.
func notifySystemd(state string) { _, _ = daemon.SdNotify(false, state) }

// reloadingNotice carries the time that units of Type=notify-reload wait for.
func reloadingNotice() string {
	return daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec()
}
