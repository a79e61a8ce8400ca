package embedded

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// memDir is where stores on a file system in memory are. Its parent is new too.
const memDir = "/data/store"

func mustOpen(t testing.TB, files vfs.FS, dir string) storetest.Driver {
	t.Helper()
	s, err := Open(dir, Options{FS: files})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return storetest.Driver{T: t, Store: s}
}

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		dir := t.TempDir()
		return func() (store.Store, error) { return Open(dir, Options{}) }
	})
}

func BenchmarkStore(b *testing.B) {
	storetest.Benchmark(b, func(b *testing.B) store.Store { return mustOpen(b, nil, b.TempDir()).Store })
}

func BenchmarkMemory(b *testing.B) {
	storetest.BenchmarkMemory(b, func(b *testing.B) store.Store { return mustOpen(b, nil, b.TempDir()).Store })
}
