package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// storeLookLimit keeps a check quick where the store is huge, or its database does not answer.
const storeLookLimit = 5 * time.Second

type checkCmd struct {
	Config string `short:"c" env:"MQTTWALL_CONFIG" placeholder:"FILE" help:"The config file."`
}

// Validate stands in for the tag "required", which a variable that is set but empty would satisfy.
func (c *checkCmd) Validate() error {
	if c.Config == "" {
		return errors.New("give --config FILE, or set MQTTWALL_CONFIG")
	}
	return nil
}

func (c *checkCmd) Run() error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		fmt.Fprintln(os.Stderr, warning)
	}
	c.warnOfStranded(cfg)
	fmt.Printf("%s is valid\n", c.Config)
	return nil
}

func (c *checkCmd) warnOfStranded(cfg *config.Config) {
	ctx, cancel := context.WithTimeout(context.Background(), storeLookLimit)
	defer cancel()
	stranded, err := findStranded(ctx, cfg)
	if stranded.Count > 0 {
		fmt.Fprintf(os.Stderr, "%s: warning: this config lacks the upstream of %d of the held sessions, which would wait until it is back, or until they are moved (mqttwall sessions move) or purged:\n", c.Config, stranded.Count)
		for _, line := range stranded.Lines() {
			fmt.Fprintln(os.Stderr, " ", line)
		}
	}
	if err == nil {
		return
	}
	why := logging.Printable(err.Error())
	if ctx.Err() != nil {
		why = fmt.Sprintf("the store was not read within %v", storeLookLimit)
	}
	fmt.Fprintf(os.Stderr, "%s: warning: cannot tell whether every held session keeps its upstream: %s\n", c.Config, why)
}
