package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/store"
)

// Survey visits the sessions of a database, if it has mqttwall's tables, in no order and without
// shared links. It writes nothing, takes no lease and needs no key.
func Survey(ctx context.Context, options Options, visit func(store.Session)) error {
	db, err := newDatabase(options)
	if err != nil {
		return err
	}
	conn, err := db.connect(ctx)
	if err == nil {
		defer hangUp(conn)
		err = survey(ctx, conn, visit)
	}
	if err != nil {
		return db.refusal(err)
	}
	return nil
}

func survey(ctx context.Context, conn *pgx.Conn, visit func(store.Session)) error {
	var exists bool
	if err := conn.QueryRow(ctx, `SELECT to_regclass('mqttwall_meta') IS NOT NULL`).Scan(&exists); err != nil || !exists {
		return err
	}
	var version int
	if err := conn.QueryRow(ctx, `SELECT version FROM mqttwall_meta`).Scan(&version); err != nil {
		return err
	}
	if version < firstVersion || version > newestVersion {
		return fmt.Errorf("its schema has version %d, and this mqttwall knows version %d", version, newestVersion)
	}
	rows, _ := conn.Query(ctx, selectSessions) // The rows carry the error.
	defer rows.Close()
	for rows.Next() {
		session, err := scanSession(rows)
		if err != nil {
			return err
		}
		if !store.IsLink(session.ClientID) {
			visit(session)
		}
	}
	return rows.Err()
}
