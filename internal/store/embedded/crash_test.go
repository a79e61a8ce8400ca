package embedded

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The power is cut before each write to the disk, keeping none, some or all of what was not synced.
func TestPowerCutAtEveryWrite(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	survivePowerCuts(t, func(disk *vfs.MemFS, op errorfs.Op) []*vfs.MemFS {
		if op.Kind.ReadOrWrite() != errorfs.OpIsWrite || op.Kind == errorfs.OpFileClose || op.Kind == errorfs.OpFilePreallocate {
			return nil
		}
		return []*vfs.MemFS{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random})}
	})
}

// The power is cut before each sync of the folder, keeping in turn every subset of the files
// that were created or removed since the last one.
func TestPowerCutKeepsAnyChangesToTheFolder(t *testing.T) {
	t.Parallel()
	survivePowerCuts(t, func(disk *vfs.MemFS, op errorfs.Op) (outcomes []*vfs.MemFS) {
		if op.Kind != errorfs.OpFileSync || op.Path != memDir {
			return nil
		}
		everything, uncertain := unsyncedNames(disk)
		for lost := range 1 << len(uncertain) {
			outcome := everything.CrashClone(vfs.CrashCloneCfg{})
			for i, name := range uncertain {
				if lost&(1<<i) == 0 {
					continue
				}
				if err := outcome.Remove(outcome.PathJoin(memDir, name)); err != nil {
					t.Error(err)
				}
			}
			outcomes = append(outcomes, outcome)
		}
		return outcomes
	})
}

// unsyncedNames returns a copy of the disk with every file that a power cut could leave in the
// store's folder, and the names of those that it could also take.
func unsyncedNames(disk *vfs.MemFS) (everything *vfs.MemFS, uncertain []string) {
	list := func(files *vfs.MemFS) []string {
		names, _ := files.List(memDir) // a folder that is not there has none
		return slices.Sorted(slices.Values(names))
	}
	for {
		synced, current := list(disk.CrashClone(vfs.CrashCloneCfg{})), list(disk)
		everything = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))})
		// Another goroutine may have been in the middle of an operation.
		if slices.Equal(synced, list(disk.CrashClone(vfs.CrashCloneCfg{}))) && slices.Equal(current, list(disk)) {
			return everything, slices.DeleteFunc(list(everything), func(name string) bool {
				return slices.Contains(synced, name) && slices.Contains(current, name)
			})
		}
	}
}

// survivePowerCuts takes a store from its creation through flushes and a restart. Before each
// operation, cutPower may return disks, each of which must open with every acknowledged commit.
func survivePowerCuts(t *testing.T, cutPower func(*vfs.MemFS, errorfs.Op) []*vfs.MemFS) {
	t.Helper()
	type cut struct {
		disk         *vfs.MemFS
		acknowledged int
	}
	var (
		mu           sync.Mutex
		cuts         []cut
		acknowledged atomic.Int64
		disk         = vfs.NewCrashableMem()
	)
	watched := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		before := int(acknowledged.Load())
		for _, outcome := range cutPower(disk, op) {
			cuts = append(cuts, cut{outcome, before})
		}
		return nil
	}))
	const rounds, commitsEach = 2, 3
	for range rounds {
		d := mustOpen(t, watched, memDir)
		claim := d.Acquire("device").Claim
		for i := range commitsEach {
			n := uint64(acknowledged.Load())
			// Two blocks of the log, so that a commit can be torn.
			d.Write(claim, storetest.Put(store.ToBroker, n, string(make([]byte, 40<<10))), storetest.Put(store.State, 0, fmt.Sprint(n+1)))
			acknowledged.Add(1)
			if i == 1 {
				testbed.Must(t, d.Store.(*Store).db.Flush())
			}
		}
		testbed.Must(t, d.Store.Close())
	}

	if len(cuts) == 0 {
		t.Fatal("the power was never cut")
	}
	for i, c := range cuts {
		s, err := Open(memDir, Options{FS: c.disk})
		if err != nil {
			t.Fatalf("cut %d: %v\n%s", i, err, c.disk)
		}
		d := storetest.Driver{T: t, Store: s}
		session := d.Acquire("device")
		kept := len(d.Rows(session.Session, store.ToBroker))
		if kept < c.acknowledged {
			t.Fatalf("cut %d: %d commits were acknowledged, and %d kept", i, c.acknowledged, kept)
		}
		if kept > 0 {
			d.WantEntries(session.State, storetest.Row(0, fmt.Sprint(kept)))
		} else {
			d.WantEntries(session.State)
		}
		testbed.Must(t, s.Close())
	}
}

func TestOneSyncPerCommit(t *testing.T) {
	t.Parallel()
	var syncs atomic.Int64
	d := mustOpen(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			syncs.Add(1)
		}
		return nil
	})), memDir)
	before := syncs.Load()
	queues := storetest.NewQueues(d, 10, 64)
	for range 20 {
		testbed.Must(t, queues.Step(1, queues.Len()))
	}
	if got := syncs.Load() - before; got != 20 {
		t.Errorf("20 commits took %d syncs", got)
	}
}
