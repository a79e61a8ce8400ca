package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// callLimit bounds a call whose context does not, on both ends.
	callLimit    = time.Minute
	connectLimit = 10 * time.Second
)

// sessionSettings make commits durable whatever the server's defaults say, let the warning
// through that one is not, bound how long a lost node's session lives, and fix plans on the
// indexes, as statistics say little about a queue.
const sessionSettings = `
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
	SET client_min_messages = warning;
	SET default_transaction_isolation = 'read committed';
	SET statement_timeout = %[1]d;
	SET lock_timeout = 0;
	SET idle_in_transaction_session_timeout = %[2]d;
	SET tcp_keepalives_idle = 30;
	SET tcp_keepalives_interval = 10;
	SET tcp_keepalives_count = 3;
	SET plan_cache_mode = force_generic_plan;
	SET enable_seqscan = off;
	SET enable_bitmapscan = off;
	SET max_parallel_workers_per_gather = 0;
	SET jit = off`

// database makes connections.
type database struct {
	hosts    hosts
	settings string
	// name is safe to print.
	name string
	// faults rises when a connection fails or another host takes over, which condemns all older connections.
	faults atomic.Uint64
}

func newDatabase(options Options) (*database, error) {
	config, err := pgx.ParseConfig(options.URL)
	if err != nil {
		// The parser's message can quote a mistyped password.
		return nil, errors.New("the store's URL is not a valid PostgreSQL URL")
	}
	if options.Password != "" {
		config.Password = options.Password
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectLimit
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "mqttwall"
	}
	config.ValidateConnect = takesWrites(config.ValidateConnect)
	config.OnNotice = noteUnconfirmed
	d := &database{
		hosts:    hosts{config: config, addrs: hostsOf(config)},
		settings: fmt.Sprintf(sessionSettings, callLimit.Milliseconds(), max(options.lease(), 5*time.Second).Milliseconds()),
	}
	d.name = strings.Join(d.hosts.addrs, ",") + "/" + config.Database
	return d, nil
}

// connect is the only way to a connection, and leads to the primary even for a reader: a standby may lag.
func (d *database) connect(ctx context.Context, settings ...string) (*pgx.Conn, error) {
	conn, moved, err := d.hosts.connect(ctx)
	if err != nil {
		return nil, err
	}
	if moved {
		d.faults.Add(1)
	}
	if _, err := conn.Exec(ctx, d.settings+";"+strings.Join(settings, ";")); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

// refusal is the error of a store that cannot be opened.
func (d *database) refusal(err error) error {
	return fmt.Errorf("cannot use the database %s: %w", d.name, err)
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed in any case.
}
