package postgres

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// pair is a primary with a synchronous standby, and the options for one database on the primary.
type pair struct {
	primary, standby *pgrig.Server
	replication      *rig.Forwarder
	Options
}

func (p pair) at(hosts ...string) Options {
	p.URL = strings.Replace(p.URL, p.primary.Addr(), strings.Join(hosts, ","), 1)
	return p.Options
}

func TestWithAStandby(t *testing.T) {
	t.Parallel()
	// The server's default would hide the warning of a cancelled wait.
	p := pair{primary: pgtest.Start(t, "fsync=off", "client_min_messages=error")}
	p.replication = testbed.Forward(t, p.primary.Addr())
	p.standby = pgtest.Standby(t, p.primary, p.replication.Addr())
	testbed.Must(t, p.primary.RequireStandby())
	for _, step := range []struct {
		name string
		test func(*testing.T, pair)
	}{
		{"every connection passes it by", standbyIsPassedBy},
		{"target_session_attrs", targetSessionAttrs},
		{"a silent host is passed by", silentHostIsPassedBy},
		{"a cancelled wait is a failure", cancelledWaitFails},
		{"ending leases does not wait", endingLeasesDoesNotWait},
		{"the primary turns read-only", primaryTurnsReadOnly}, // last, as it promotes the standby
	} {
		t.Run(step.name, func(t *testing.T) {
			p.Options = newCluster(t, p.primary)
			testbed.Eventually(t, "the standby to have the database", func() bool {
				return errors.Is(Survey(t.Context(), p.at(p.standby.Addr()), func(store.Session) {}), errStandby)
			})
			step.test(t, p)
		})
	}
}

func awaitListener(t *testing.T, options Options) {
	t.Helper()
	testbed.Eventually(t, "the node to listen", func() bool {
		return ask[bool](t, options, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN mqttwall')`)
	})
}

func standbyIsPassedBy(t *testing.T, p pair) {
	options, key := p.at(p.standby.Addr(), p.primary.Addr()), seal.New()
	testbed.Must(t, key.Save(options.KeyFile))
	loader, err := Load(t.Context(), options, key)
	testbed.Must(t, err)
	testbed.Must(t, errors.Join(loader.Finish(t.Context()), loader.Close()))

	d, s := join(t, options)
	d.Commit(stateWrite(d.Acquire("device").Claim, "stored")...)
	awaitListener(t, p.Options)
	locks := s.Certificates()
	testbed.Must(t, errors.Join(locks.Lock(t.Context(), "job"), locks.Unlock(t.Context(), "job")))

	dumper, err := OpenDumper(t.Context(), options, false)
	testbed.Must(t, err)
	defer dumper.Close()
	for _, source := range []archive.Source{s, dumper} {
		testbed.Must(t, errOf(archive.WriteBackup(t.Context(), io.Discard, key, source)))
	}
	testbed.Must(t, Survey(t.Context(), options, func(store.Session) {}))

	_ = wantRefusal(t, p.at(p.standby.Addr()), "it is a standby, and mqttwall needs the primary")
	nobody := testbed.Addr(t)
	_ = wantRefusal(t, p.at(p.standby.Addr(), nobody), p.standby.Addr()+": "+errStandby.Error()+"; "+nobody+": dial tcp")
}

func targetSessionAttrs(t *testing.T, p pair) {
	asking := func(value string) Options {
		options := p.at(p.standby.Addr(), p.primary.Addr())
		options.URL += "&target_session_attrs=" + value
		return options
	}
	for _, value := range []string{"any", "read-write", "primary", "prefer-standby"} {
		d, _ := join(t, asking(value))
		d.Acquire(value)
	}
	for _, value := range []string{"standby", "read-only"} {
		_ = wantRefusal(t, asking(value), "target_session_attrs asks for a server that takes no writes")
	}
}

func silentHostIsPassedBy(t *testing.T, p pair) {
	silent := testbed.Forward(t, p.primary.Addr())
	silent.Freeze()
	for name, hosts := range map[string][]string{"two hosts": {silent.Addr(), p.primary.Addr()}, "two addresses": {p.primary.Addr()}} {
		db, err := newDatabase(p.at(hosts...))
		testbed.Must(t, err)
		if len(hosts) == 1 {
			db.hosts.config.LookupFunc = func(context.Context, string) ([]string, error) {
				return []string{silent.Addr(), p.primary.Addr()}, nil
			}
		}
		connectWithin := func(limit time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			conn, err := db.connect(ctx)
			if err == nil {
				hangUp(conn)
			}
			return err
		}
		if connectWithin(50*time.Millisecond) == nil {
			t.Fatalf("%s: the silent one was not tried first", name)
		}
		testbed.Must(t, errors.Join(connectWithin(connectLimit/2), connectWithin(connectLimit/2)))
	}
}

func cancelledWaitFails(t *testing.T, p pair) {
	d, s := join(t, p.Options)
	_, rejoining := join(t, p.Options)
	claim := d.Acquire("device").Claim
	testbed.Must(t, rejoining.Abandon(t.Context()))
	loader, err := Load(t.Context(), newCluster(t, p.primary), seal.New())
	testbed.Must(t, err)
	defer loader.Close()

	p.replication.Freeze()
	defer p.replication.Restore()
	commit := func() error { return errOf(s.Commit(t.Context(), stateWrite(claim, "unconfirmed"))) }
	for _, write := range []struct {
		name string
		call func() error
	}{
		{"a commit", commit},
		{"the same commit again", commit},
		{"a note", func() error { return s.SetNote(t.Context(), "name", []byte("value")) }},
		{"a renewal", func() error { return errOf(s.Renew(t.Context())) }},
		{"a new lease", func() error { return errOf(rejoining.Renew(t.Context())) }},
		{"a restore", func() error { return loader.Finish(t.Context()) }},
		{"a claim", func() error { return errOf(s.Acquire(t.Context(), "unconfirmed")) }},
	} {
		done := make(chan error, 1)
		go func() { done <- write.call() }()
		testbed.Eventually(t, write.name+" to return", func() bool {
			testbed.Must(t, p.primary.Exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`))
			return len(done) > 0
		})
		if err := <-done; !errors.Is(err, errUnconfirmed) {
			t.Errorf("%s gave %v", write.name, err)
		}
	}
	if lease := rejoining.lease.Load(); lease != 0 {
		t.Errorf("the node goes on with the unconfirmed lease %d", lease)
	}

	p.replication.Restore()
	testbed.Must(t, commit())
	testbed.Eventually(t, "the unconfirmed claim to be given up", func() bool { return d.Peek("unconfirmed").Node == "" })
}

func endingLeasesDoesNotWait(t *testing.T, p pair) {
	join(t, p.Options)
	p.replication.Freeze()
	defer p.replication.Restore()
	exec(t, p.Options, withoutStandby+`; INSERT INTO mqttwall_leases (node, expires) SELECT 'dead', now() FROM generate_series(1, 50)`)
	testbed.Eventually(t, "the leases to end", func() bool { return ask[int](t, p.Options, `SELECT count(*) FROM mqttwall_leases`) == 1 })
}

// The old primary keeps its connections open.
func primaryTurnsReadOnly(t *testing.T, p pair) {
	d, s := join(t, p.at(p.primary.Addr(), p.standby.Addr()))
	claim := d.Acquire("device").Claim
	d.Commit(stateWrite(claim, "before")...)
	d.Peek("device")
	awaitListener(t, p.Options)

	testbed.Must(t, p.primary.Set("default_transaction_read_only", "on"))
	testbed.Eventually(t, "writes to fail", func() bool { return errors.Is(errOf(s.Renew(t.Context())), errReadOnly) })
	_ = wantRefusal(t, p.Options, "it is read-only")
	p.replication.Refuse()
	testbed.Must(t, p.standby.Promote())

	d.Commit(stateWrite(claim, "after")...)
	for range generalConnections {
		d.WantEntries(d.Peek("device").State, storetest.Row(1, "after"))
	}
	awaitListener(t, p.at(p.standby.Addr()))
}
