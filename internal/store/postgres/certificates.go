package postgres

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// Certificates returns a storage through which nodes share certificates, ACME
// accounts and challenges. Its values are sealed. It works until the store is closed.
func (s *Store) Certificates() certmagic.Storage {
	return &certificates{pool: s.general, key: s.key, locks: newLocks(s)}
}

type certificates struct {
	*locks
	pool *pool
	key  *seal.Key
}

// atOrBelow matches the file $1, or the files in the folder $1.
const atOrBelow = `($1 = '' OR name = $1 OR starts_with(name, $1 || '/'))`

func fileContext(name string) []byte { return []byte("certificate file " + name) }

func openFile(key *seal.Key, name string, sealed []byte) ([]byte, error) {
	value, err := key.Open(sealed, fileContext(name))
	if err != nil {
		return nil, fmt.Errorf("certificate file %q: %w", name, err)
	}
	return value, nil
}

func cleanName(name string) string { return path.Clean("/" + name)[1:] }

func (c *certificates) String() string { return "PostgreSQL " + c.pool.db.name }

func (c *certificates) Store(ctx context.Context, name string, value []byte) error {
	name = cleanName(name)
	return c.pool.exec(ctx, `INSERT INTO mqttwall_files VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed, modified = now()`, name, c.key.Seal(value, fileContext(name)))
}

func (c *certificates) Load(ctx context.Context, name string) ([]byte, error) {
	name = cleanName(name)
	found, err := query(ctx, c.pool, pgx.RowTo[[]byte], `SELECT sealed FROM mqttwall_files WHERE name = $1`, name)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fs.ErrNotExist
	}
	return openFile(c.key, name, found[0])
}

func (c *certificates) Delete(ctx context.Context, name string) error {
	return c.pool.exec(ctx, `DELETE FROM mqttwall_files WHERE `+atOrBelow, cleanName(name))
}

func (c *certificates) Exists(ctx context.Context, name string) bool {
	_, err := c.Stat(ctx, name)
	return err == nil
}

func (c *certificates) Stat(ctx context.Context, name string) (certmagic.KeyInfo, error) {
	type file struct {
		Name     string
		Size     int64
		Modified time.Time
	}
	found, err := query(ctx, c.pool, pgx.RowToStructByPos[file],
		`SELECT name, octet_length(sealed), modified FROM mqttwall_files WHERE `+atOrBelow+` ORDER BY name LIMIT 1`, cleanName(name))
	if err != nil {
		return certmagic.KeyInfo{}, err
	}
	if len(found) == 0 {
		return certmagic.KeyInfo{}, fs.ErrNotExist
	}
	info := certmagic.KeyInfo{Key: name, Modified: found[0].Modified, IsTerminal: found[0].Name == cleanName(name)}
	if info.IsTerminal {
		info.Size = found[0].Size - seal.Overhead
	}
	return info, nil
}

// List names folders as well as files, as certmagic's own storage does.
func (c *certificates) List(ctx context.Context, folder string, recursive bool) ([]string, error) {
	folder = cleanName(folder)
	files, err := query(ctx, c.pool, pgx.RowTo[string], `SELECT name FROM mqttwall_files WHERE `+atOrBelow, folder)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fs.ErrNotExist
	}
	var names []string
	for _, file := range files {
		name := folder
		for part := range strings.FieldsFuncSeq(file[len(folder):], func(r rune) bool { return r == '/' }) {
			name = path.Join(name, part)
			if names = append(names, name); !recursive {
				break
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
