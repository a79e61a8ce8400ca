package clusterrig

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// Database is the URL of a cluster's database.
type Database string

// StoreTable returns the [store] table of a node that reaches the database at
// addr. A lease of zero leaves the default.
func (d Database) StoreTable(node, addr, keyFile string, lease time.Duration) (string, error) {
	u, err := url.Parse(string(d))
	if err != nil {
		return "", err
	}
	query := u.Query()
	query.Set("application_name", node)
	u.Host, u.RawQuery = addr, query.Encode()
	table := fmt.Sprintf("[store]\nurl = %q\nnode = %q\nkey_file = %q\n", u, node, keyFile)
	if lease > 0 {
		table += fmt.Sprintf("lease = '%dms'\n", lease.Milliseconds())
	}
	return table, nil
}

// Query returns the one column of text that sql selects.
func (d Database) Query(sql string, args ...any) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, string(d))
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, sql, args...) // The rows carry the error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// The trigger sees every row that is put or deleted, whatever the statement. It
// knows the writer by its connection, and not by anything that the write claims.
const watchWriters = `DO $do$ BEGIN
	CREATE TABLE writers (
		id bigint GENERATED ALWAYS AS IDENTITY, session bigint, epoch bigint, writer text, owner text,
		PRIMARY KEY (session, id));
	CREATE FUNCTION note_writer() RETURNS trigger LANGUAGE plpgsql AS $$
	DECLARE
		this writers;
		last writers;
	BEGIN
		this.session := coalesce(NEW.session, OLD.session);
		this.writer := current_setting('application_name');
		SELECT s.epoch, split_part(l.node, '#', 1) INTO this.epoch, this.owner
			FROM mqttwall_sessions s LEFT JOIN mqttwall_leases l ON l.id = s.owner WHERE s.id = this.session;
		SELECT * INTO last FROM writers WHERE session = this.session ORDER BY id DESC LIMIT 1;
		-- Anyone may delete a dead letter.
		IF OLD.kind IS DISTINCT FROM 4 AND
			(last.epoch, last.writer, last.owner) IS DISTINCT FROM (this.epoch, this.writer, this.owner) THEN
			INSERT INTO writers (session, epoch, writer, owner) VALUES (this.session, this.epoch, this.writer, this.owner);
		END IF;
		RETURN NULL;
	END $$;
	CREATE TRIGGER note_writer AFTER INSERT OR UPDATE OR DELETE ON mqttwall_rows FOR EACH ROW EXECUTE FUNCTION note_writer();
END $do$`

// WatchWriters has the database note, from now on, each change in who writes a
// session's rows and under which epoch. A node must have made the tables.
func (d Database) WatchWriters() error {
	_, err := d.Query(watchWriters)
	return err
}

// Writers returns how many runs of writes were noted, and those among them that
// came from a node without the session, or without an epoch above the last run's.
func (d Database) Writers() (runs int, faults []string, err error) {
	verdicts, err := d.Query(`
		SELECT CASE
			WHEN writer IS DISTINCT FROM owner THEN
				format('%s wrote session %s, which %s owned', writer, session, coalesce(owner, 'no node'))
			WHEN epoch <= lag(epoch) OVER turns THEN
				format('%s wrote session %s under epoch %s, after %s under %s',
					writer, session, epoch, lag(writer) OVER turns, lag(epoch) OVER turns)
			ELSE '' END
		FROM writers WINDOW turns AS (PARTITION BY session ORDER BY id) ORDER BY id`)
	for _, verdict := range verdicts {
		if verdict != "" {
			faults = append(faults, verdict)
		}
	}
	return len(verdicts), faults, err
}
