package postgres

import (
	"context"
	_ "embed" // for the migrations
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// A schema has firstVersion until its first shared link, so that an older mqttwall can use it until then.
const (
	firstVersion  = 1
	linkVersion   = 2
	newestVersion = linkVersion
)

// Each version has one file, and so has the history. A released one never changes.
var (
	//go:embed migrations/001.sql
	firstMigration string
	//go:embed migrations/002.sql
	linkMigration string
	//go:embed migrations/history.sql
	historyMigration string
)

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
	if version > newestVersion || version < 0 {
		return "", fmt.Errorf("its schema has version %d, and this mqttwall knows version %d; use a newer mqttwall", version, newestVersion)
	}
	if err := addMissing(ctx, tx, version); err != nil {
		return "", fmt.Errorf("cannot create or upgrade its tables: %w", err)
	}
	return fingerprint, nil
}

// addMissing makes a schema ready for links and the history, but leaves the raising of its version to the first link.
func addMissing(ctx context.Context, tx pgx.Tx, version int) error {
	if version == 0 {
		if _, err := tx.Exec(ctx, firstMigration); err != nil {
			return err
		}
		if err := raiseVersion(ctx, tx, firstVersion); err != nil {
			return err
		}
	}
	var hasLinks, hasHistory bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_proc WHERE proname = 'mqttwall_create_link'
		AND pronamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'mqttwall_meta'::regclass)),
		to_regclass('mqttwall_history') IS NOT NULL`).Scan(&hasLinks, &hasHistory)
	if err == nil && !hasLinks {
		_, err = tx.Exec(ctx, linkMigration)
	}
	if err == nil && !hasHistory {
		_, err = tx.Exec(ctx, historyMigration)
	}
	return err
}

func raiseVersion(ctx context.Context, tx pgx.Tx, version int) error {
	_, err := tx.Exec(ctx, `UPDATE mqttwall_meta SET version = $1 WHERE version < $1`, version)
	return err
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
