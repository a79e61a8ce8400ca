package postgres

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/postgres/pgrig"
	"github.com/mqttwall/mqttwall/internal/store/postgres/pgtest"
	"github.com/mqttwall/mqttwall/internal/store/storetest"
	"github.com/mqttwall/mqttwall/internal/testbed"
)

// newCluster returns the options of nodes on a new database. Their leases need no renewal.
func newCluster(t testing.TB, server *pgrig.Server) Options {
	return Options{URL: pgtest.Database(t, server), KeyFile: filepath.Join(t.TempDir(), "store.key"), Lease: time.Hour}
}

func join(t testing.TB, options Options) (storetest.Driver, *Store) {
	t.Helper()
	s, err := Open(t.Context(), options)
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return storetest.Driver{T: t, Store: s}, s
}

func TestContract(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		options := newCluster(t, server)
		return func() (store.Store, error) { return Open(t.Context(), options) }
	})
}

func BenchmarkStore(b *testing.B) {
	server := pgtest.Start(b)
	storetest.Benchmark(b, func(b *testing.B) store.Store {
		_, s := join(b, newCluster(b, server))
		return s
	})
}
