package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate/blocks"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/internal/store/seal"
)

type storeCmd struct {
	Copy    storeCopyCmd    `cmd:"" help:"Copy everything between the embedded store and PostgreSQL. Stop all nodes first."`
	Backup  storeBackupCmd  `cmd:"" help:"Write a backup, key included. An embedded store must not be in use."`
	Restore storeRestoreCmd `cmd:"" help:"Fill an empty store, and write its key file, from a backup."`
	NewKey  storeNewKeyCmd  `cmd:"" help:"Print a new key, for a key_file that mqttwall cannot make itself."`

	DropDamagedBlocks storeDropCmd `cmd:"" help:"Delete the blocks that cannot be read, which keep a node from starting."`
}

type storeFlags struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The config file."`
}

// run does a transfer with progress on standard error, and says what was done.
func (f storeFlags) run(done string, work func(open.Transfer) (archive.Counts, error)) error {
	cfg, err := config.Load(f.Config)
	if err != nil {
		return err
	}
	log, stop := logging.New(os.Stderr, logging.Options{Level: "warn"})
	defer stop()
	shown := time.Now()
	counts, err := work(open.Transfer{Config: cfg, Logger: log, Progress: func(counts archive.Counts) {
		if time.Since(shown) >= time.Second {
			shown = time.Now()
			fmt.Fprintf(os.Stderr, "%s so far: %s\n", humanize.IBytes(uint64(counts.Bytes)), &counts)
		}
	}})
	if err == nil {
		fmt.Printf("%s: %s\n", done, &counts)
	}
	return err
}

type storeCopyCmd struct {
	storeFlags
	To open.Kind `required:"" enum:"postgres,embedded" placeholder:"postgres|embedded" help:"The store to fill, which must be empty."`
}

func (c *storeCopyCmd) Run(ctx context.Context) error {
	return c.run("copied and verified", func(t open.Transfer) (archive.Counts, error) {
		return t.Copy(ctx, c.To)
	})
}

type storeBackupCmd struct {
	storeFlags
	File string `arg:"" help:"The file to write. It is as secret as the key file."`
}

func (c *storeBackupCmd) Run(ctx context.Context) error {
	return c.run("backed up", func(t open.Transfer) (counts archive.Counts, err error) {
		err = writeBackup(c.File, func(w io.Writer) (err error) {
			counts, err = t.Backup(ctx, w)
			return err
		})
		if errors.Is(err, archive.ErrInUse) {
			err = fmt.Errorf(`%w; stop it, or use "mqttwall backup"`, err)
		}
		return counts, err
	})
}

type storeRestoreCmd struct {
	storeFlags
	File string `arg:"" help:"The backup, or - for standard input."`
}

func (c *storeRestoreCmd) Run(ctx context.Context) error {
	backup := os.Stdin
	if c.File != "-" {
		var err error
		if backup, err = os.Open(c.File); err != nil {
			return fmt.Errorf("cannot read the backup: %w", err)
		}
		defer backup.Close()
	}
	return c.run("restored and verified", func(t open.Transfer) (archive.Counts, error) {
		return t.Restore(ctx, backup)
	})
}

type storeNewKeyCmd struct{}

func (storeNewKeyCmd) Run() error {
	_, err := os.Stdout.Write(seal.New().Export())
	return err
}

type storeDropCmd struct{ storeFlags }

func (c *storeDropCmd) Run(ctx context.Context) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	log, stop := logging.New(os.Stderr, logging.Options{Level: "warn"})
	defer stop()
	opened, err := open.Store(ctx, cfg, log)
	if err != nil {
		return err
	}
	count := 0
	err = blocks.DropDamaged(ctx, opened, func(name string, note []byte) {
		count++
		fmt.Printf("dropped %q, which read %q\n", name, note)
	})
	if err == nil {
		fmt.Printf("damaged blocks dropped: %d\n", count)
	}
	return errors.Join(err, opened.Close())
}
