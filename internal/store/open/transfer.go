package open

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/store/postgres"
	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// Kind is one of the two stores that a configuration can name.
type Kind string

// The kinds of store.
const (
	Embedded Kind = "embedded"
	Postgres Kind = "postgres"
)

func configuredKind(cfg *config.Config) Kind {
	if cfg.Store.Shared() {
		return Postgres
	}
	return Embedded
}

// Transfer moves the content of stores that this process does not serve.
type Transfer struct {
	Config *config.Config
	Logger zerolog.Logger
	// Progress is called after every record of a copy or a restore.
	Progress func(archive.Counts)
}

// Copy fills the empty store of one kind from that of the other, which it leaves as it is.
func (t Transfer) Copy(ctx context.Context, to Kind) (archive.Counts, error) {
	if !t.Config.Store.Shared() {
		return archive.Counts{}, errors.New("a copy needs a database: set url, url_file or url_env under [store]")
	}
	from := Embedded
	if to == Embedded {
		from = Postgres
	}
	source, err := t.source(ctx, from, true)
	if err != nil {
		return archive.Counts{}, err
	}
	defer source.Close()
	return t.load(ctx, source, source.key, to)
}

// Backup writes a backup of the configured store. An embedded one must not be in use.
func (t Transfer) Backup(ctx context.Context, w io.Writer) (archive.Counts, error) {
	source, err := t.source(ctx, configuredKind(t.Config), false)
	if err != nil {
		return archive.Counts{}, err
	}
	defer source.Close()
	return archive.WriteBackup(ctx, w, source.key, source)
}

// Restore fills the configured store, which must be empty, from a backup, and
// writes the key file. If the backup is not whole, it does neither.
func (t Transfer) Restore(ctx context.Context, r io.Reader) (archive.Counts, error) {
	backup, err := archive.ReadBackup(r)
	if err != nil {
		return archive.Counts{}, err
	}
	return t.load(ctx, backup, backup.Key, configuredKind(t.Config))
}

type source struct {
	archive.Source
	io.Closer
	key *seal.Key
}

func (t Transfer) source(ctx context.Context, kind Kind, alone bool) (source, error) {
	if kind == Postgres {
		dumper, err := postgres.OpenDumper(ctx, databaseOptions(t.Config, t.Logger), alone)
		if err != nil {
			return source{}, err
		}
		return source{dumper, dumper, dumper.Key()}, nil
	}
	opened, err := openEmbedded(ctx, t.Config, embedded.Options{Logger: t.Logger, MustExist: true})
	if err != nil {
		return source{}, err
	}
	return source{opened.source, opened, opened.Key}, nil
}

func (t Transfer) target(ctx context.Context, kind Kind, key *seal.Key) (archive.Target, error) {
	if kind == Postgres {
		return postgres.Load(ctx, databaseOptions(t.Config, t.Logger), key)
	}
	loader, err := embedded.Load(ctx, storeDir(t.Config), embedded.Options{Logger: t.Logger})
	return &fileTarget{Target: loader, dir: certificateDir(t.Config)}, err
}

func (t Transfer) load(ctx context.Context, from archive.Source, key *seal.Key, kind Kind) (archive.Counts, error) {
	target, err := t.target(ctx, kind, key)
	if err != nil {
		return archive.Counts{}, err
	}
	keyed := keyedTarget{Target: target, key: key, path: string(t.Config.Store.KeyFile)}
	var counts archive.Counts
	if _, err = keyed.hasKey(); err == nil {
		counts, err = archive.Copy(ctx, from, keyed, t.Progress)
	}
	return counts, errors.Join(err, target.Close())
}

// keyedTarget writes the key file just before the content that needs it counts.
type keyedTarget struct {
	archive.Target
	key  *seal.Key
	path string
}

func (t keyedTarget) hasKey() (bool, error) {
	present, err := seal.Load(t.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err == nil && present.Fingerprint() != t.key.Fingerprint():
		return false, fmt.Errorf("the key file %s holds another key than the backup; move it away first", t.path)
	}
	return err == nil, err
}

func (t keyedTarget) Finish(ctx context.Context) error {
	present, err := t.hasKey()
	if err == nil && !present {
		err = t.key.Save(t.path)
	}
	if err != nil {
		return err
	}
	return t.Target.Finish(ctx)
}
