package main

import (
	"fmt"
	"os"

	"github.com/mqttwall/mqttwall/internal/config"
)

type checkCmd struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The config file."`
}

func (c *checkCmd) Run() error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		fmt.Fprintln(os.Stderr, warning)
	}
	fmt.Printf("%s is valid\n", c.Config)
	return nil
}
