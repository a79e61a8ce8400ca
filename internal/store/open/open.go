// Package open opens the store that a configuration names, with its key and
// certificate storage, and copies, backs up and restores all three.
package open

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/caddyserver/certmagic"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/store/journal"
	"github.com/mqttwall/mqttwall/internal/store/postgres"
	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// Opened is a running node's store.
type Opened struct {
	store.Store
	// Key seals credentials.
	Key *seal.Key
	// Certificates is in the database if there is one, and else in the data folder.
	Certificates certmagic.Storage
	// Locks let one node of a cluster at a time do a job. They are nil for the embedded store.
	Locks certmagic.Locker
	// History is in the database if there is one, and else in the data folder.
	History store.History

	source archive.Source
}

// Budget is what the embedded store may use, as in embedded.Options. Zero stands for the default.
// A database takes eleven descriptors at most, and has no cache to size.
type Budget struct {
	OpenFiles int
	Memory    int64
}

// Store opens the configured store and its key, and creates both on the first start.
func Store(ctx context.Context, cfg *config.Config, log zerolog.Logger) (*Opened, error) {
	return StoreWithin(ctx, cfg, log, Budget{})
}

// StoreWithin is Store for a node that shares out its descriptors and its memory.
func StoreWithin(ctx context.Context, cfg *config.Config, log zerolog.Logger, budget Budget) (*Opened, error) {
	if cfg.Store.Shared() {
		s, err := postgres.Open(ctx, databaseOptions(cfg, log))
		if err != nil {
			return nil, err
		}
		return &Opened{Store: s, Key: s.Key(), Certificates: s.Certificates(), Locks: s.Certificates(), History: s.History(), source: s}, nil
	}
	return openEmbedded(ctx, cfg, embedded.Options{Logger: log, Node: cfg.Store.Node, OpenFiles: budget.OpenFiles, Memory: budget.Memory})
}

// Survey visits the sessions of the configured store, if that exists, whether or not nodes use it.
// It leaves out shared links, and changes nothing.
func Survey(ctx context.Context, cfg *config.Config, visit func(store.Session)) error {
	if cfg.Store.Shared() {
		return postgres.Survey(ctx, databaseOptions(cfg, zerolog.Nop()), visit)
	}
	return embedded.Survey(ctx, storeDir(cfg), visit)
}

func openEmbedded(ctx context.Context, cfg *config.Config, options embedded.Options) (*Opened, error) {
	s, err := embedded.Open(storeDir(cfg), options)
	if err != nil {
		return nil, err
	}
	key, err := embeddedKey(ctx, s, string(cfg.Store.KeyFile), options.Logger)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	files := certificateDir(cfg)
	return &Opened{
		Store: s, Key: key, Certificates: &certmagic.FileStorage{Path: files},
		History: journal.In(filepath.Join(string(cfg.DataDir), "history")), source: withFiles{s, files},
	}, nil
}

// embeddedKey replaces a lost key, as the queues are worth more than the credentials.
func embeddedKey(ctx context.Context, s store.Store, path string, log zerolog.Logger) (*seal.Key, error) {
	if key, err := seal.Load(path); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	sessions, err := s.Sessions(ctx, "", 1)
	if err != nil {
		return nil, err
	}
	if len(sessions) > 0 {
		log.Warn().Str("key_file", path).
			Msg("the key file is lost, so a new one is made; queues are kept, but links wait until their devices log in again")
	}
	return seal.LoadOrCreate(path)
}

// Backup streams a snapshot of the store, its certificates and its key to w,
// while the store stays in use. The backup is as secret as the key file.
func (o *Opened) Backup(ctx context.Context, w io.Writer) (archive.Counts, error) {
	return archive.WriteBackup(ctx, w, o.Key, o.source)
}

func storeDir(cfg *config.Config) string { return filepath.Join(string(cfg.DataDir), "store") }

func certificateDir(cfg *config.Config) string { return filepath.Join(string(cfg.DataDir), "acme") }

func databaseOptions(cfg *config.Config, log zerolog.Logger) postgres.Options {
	return postgres.Options{
		URL:      string(cfg.Store.URL),
		Password: string(cfg.Store.Password),
		KeyFile:  string(cfg.Store.KeyFile),
		Node:     cfg.Store.Node,
		Lease:    cfg.Store.Lease.Std(),
		Logger:   log,
	}
}
