package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	errStandby       = errors.New("it is a standby, and mqttwall needs the primary")
	errReadOnly      = errors.New("it is read-only, as default_transaction_read_only is on")
	errWantsNoWrites = errors.New("target_session_attrs asks for a server that takes no writes; leave it out of the URL")
)

// hosts finds the primary among the hosts of a URL. pgx would always begin with the first, and
// if that is silent, a caller's time would always be up before the second is tried.
type hosts struct {
	config *pgx.ConnConfig
	addrs  []string
	// turn names the host to try first, and rises when that fails. inUse is the last one that worked.
	turn, inUse atomic.Int64
}

// attempts lists what pgx tries: each host once for each TLS mode.
func attempts(config *pgx.ConnConfig) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

func addrOf(attempt *pgconn.FallbackConfig) string {
	return net.JoinHostPort(attempt.Host, strconv.Itoa(int(attempt.Port)))
}

func hostsOf(config *pgx.ConnConfig) (addrs []string) {
	for _, attempt := range attempts(config) {
		addrs = append(addrs, addrOf(attempt))
	}
	return slices.Compact(addrs)
}

// connect tries each host at most once, and reports whether another one has taken over.
func (h *hosts) connect(ctx context.Context) (_ *pgx.Conn, moved bool, failures error) {
	first, count := h.turn.Load(), int64(len(h.addrs))
	for turn := first; turn < first+count; turn++ {
		host := turn % count
		conn, err := pgx.ConnectConfig(ctx, h.only(h.addrs[host], int(turn/count)))
		if err == nil {
			h.turn.Store(turn)
			return conn, h.inUse.Swap(host) != host, nil
		}
		if err = (unreachable{err}); count > 1 {
			err = fmt.Errorf("%s: %w", h.addrs[host], err)
		}
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		if failures = err; !errors.Is(ctx.Err(), context.Canceled) {
			h.turn.CompareAndSwap(turn, turn+1)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, false, failures
}

// only narrows the config to one host. If that has several IP addresses, each round begins with another.
func (h *hosts) only(addr string, round int) *pgx.ConnConfig {
	config := h.config.Copy()
	own := slices.DeleteFunc(attempts(config), func(a *pgconn.FallbackConfig) bool { return addrOf(a) != addr })
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = own[0].Host, own[0].Port, own[0].TLSConfig, own[1:]
	config.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		ips, err := h.config.LookupFunc(ctx, host)
		first := round % max(len(ips), 1)
		return slices.Concat(ips[first:], ips[:first]), err
	}
	return config
}

// takesWrites passes only a primary, whatever the URL's target_session_attrs would pass besides.
func takesWrites(asked pgconn.ValidateConnectFunc) pgconn.ValidateConnectFunc {
	return func(ctx context.Context, conn *pgconn.PgConn) error {
		answer, err := conn.Exec(ctx, `SELECT pg_is_in_recovery(), current_setting('transaction_read_only')`).ReadAll()
		if err != nil {
			return err
		}
		switch row := answer[0].Rows[0]; {
		case string(row[0]) == "t":
			return errStandby
		case string(row[1]) == "on":
			return errReadOnly
		case asked == nil:
			return nil
		}
		err = asked(ctx, conn)
		if _, merelyPreferred := errors.AsType[*pgconn.NotPreferredError](err); merelyPreferred {
			return nil
		}
		if errors.Is(err, pgconn.ErrPrimaryConnection) || errors.Is(err, pgconn.ErrReadWriteConnection) {
			return errWantsNoWrites
		}
		return err
	}
}

// unreachable says in one line what pgx lists for every address and TLS mode that it tried.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

func (u unreachable) Error() string {
	for _, unfit := range []error{errWantsNoWrites, errStandby, errReadOnly} {
		if errors.Is(u.error, unfit) {
			return unfit.Error()
		}
	}
	if refused, ok := errors.AsType[*pgconn.PgError](u.error); ok {
		return refused.Message
	}
	if failed, ok := errors.AsType[*net.OpError](u.error); ok {
		return failed.Error()
	}
	return u.error.Error()
}
