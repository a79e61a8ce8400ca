package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/mqttwall/mqttwall/internal/durable"
)

type backupCmd struct {
	adminFlags
	File string `arg:"" help:"The file to write, or - for standard output. It is as secret as the key file."`
}

func (c *backupCmd) Run(ctx context.Context) error {
	if c.File == "-" {
		return c.export(ctx, "backup", nil)
	}
	caller, err := c.connect()
	if err != nil {
		return err
	}
	if err := writeBackup(c.File, func(w io.Writer) error { return caller.Stream(ctx, "backup", nil, w) }); err != nil {
		return err
	}
	return say("Wrote %s. It has the key, so keep it secret; mqttwall store restore reads it.", c.File)
}

// writeBackup makes a file of mode 0600 that appears whole or not at all.
func writeBackup(file string, fill func(io.Writer) error) error {
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s exists; a backup never replaces a file", file)
	}
	return durable.Stream(file, fill)
}
