package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// Each file takes the schema one version further. A released one never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

const migrationFiles = "migrations/*.sql"

// schemaLock is "mqttwall" in ASCII.
const schemaLock = 0x6d71747477616c6c

// inSchema runs then under the schema's lock, on a schema that is up to date,
// with the fingerprint of the database's key if one is recorded.
func inSchema(ctx context.Context, conn *pgx.Conn, then func(tx pgx.Tx, fingerprint string) error) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		fingerprint, err := migrate(ctx, tx)
		if err != nil {
			return err
		}
		return then(tx, fingerprint)
	})
}

func migrate(ctx context.Context, tx pgx.Tx) (fingerprint string, err error) {
	_, err = tx.Exec(ctx, fmt.Sprintf(`
		SELECT pg_advisory_xact_lock(%d);
		CREATE TABLE IF NOT EXISTS mqttwall_meta (version integer NOT NULL, key_fingerprint text NOT NULL);
		INSERT INTO mqttwall_meta SELECT 0, '' WHERE NOT EXISTS (SELECT FROM mqttwall_meta)`, int64(schemaLock)))
	if err != nil {
		return "", err
	}
	var version int
	if err := tx.QueryRow(ctx, `SELECT version, key_fingerprint FROM mqttwall_meta`).Scan(&version, &fingerprint); err != nil {
		return "", err
	}
	steps, err := fs.Glob(migrations, migrationFiles)
	if err != nil {
		return "", err
	}
	if version > len(steps) || version < 0 {
		return "", fmt.Errorf("its schema has version %d, and this mqttwall knows version %d; use a newer mqttwall", version, len(steps))
	}
	for _, step := range steps[version:] {
		script, err := migrations.ReadFile(step)
		if err == nil {
			_, err = tx.Exec(ctx, string(script)+"UPDATE mqttwall_meta SET version = version + 1")
		}
		if err != nil {
			return "", fmt.Errorf("cannot create or upgrade its tables: %w", err)
		}
	}
	return fingerprint, nil
}

func recordKey(ctx context.Context, tx pgx.Tx, key *seal.Key) error {
	_, err := tx.Exec(ctx, `UPDATE mqttwall_meta SET key_fingerprint = $1`, key.Fingerprint())
	return err
}

// loadSharedKey reads the key with the recorded fingerprint, and never makes one.
func loadSharedKey(path, fingerprint string) (*seal.Key, error) {
	key, err := seal.Load(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("it is encrypted under the key %s, and the key file %s is missing; copy it from a node that has it", fingerprint, path)
	case err != nil:
		return nil, err
	case key.Fingerprint() != fingerprint:
		return nil, fmt.Errorf("it is encrypted under the key %s, but the key file %s holds the key %s; all nodes need the same key file",
			fingerprint, path, key.Fingerprint())
	}
	return key, nil
}
