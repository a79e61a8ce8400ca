package embedded

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The power is cut before each write to the disk, from the creation of the store
// through flushes and a restart, keeping none, some or all of what was not synced.
func TestPowerCutAtEveryWrite(t *testing.T) {
	t.Parallel()
	type cut struct {
		disk         *vfs.MemFS
		acknowledged int
	}
	var (
		mu           sync.Mutex
		cuts         []cut
		acknowledged atomic.Int64
		disk         = vfs.NewCrashableMem()
		random       = rand.New(rand.NewPCG(1, 1))
	)
	watched := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose && op.Kind != errorfs.OpFilePreallocate {
			mu.Lock()
			defer mu.Unlock()
			before := int(acknowledged.Load())
			cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random}), before})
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
