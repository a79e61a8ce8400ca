package embedded

import (
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The tests here measure the whole process, so they do not run in parallel.

func TestALookUpReadsNoMessage(t *testing.T) {
	d := mustOpen(t, nil, t.TempDir())
	d.Write(d.Acquire("a").Claim, storetest.Put(store.State, 1, "state"), store.Change{Table: store.ToDevice, Key: 1, Value: make([]byte, 16<<20)})
	testbed.Must(t, d.Store.(*Store).db.Flush())
	if allocated := storetest.Allocated(func() { d.Peek("a") }); allocated > 1<<20 {
		t.Errorf("a look-up allocated %d bytes", allocated)
	}
}

func TestALargeCommitIsCopiedOnce(t *testing.T) {
	const size = 16 << 20
	writes, u := make([]store.Write, 256), update{batch: new(pebble.Batch)}
	for i := range writes {
		writes[i].Changes = []store.Change{{Table: store.ToDevice, Value: make([]byte, size/len(writes))}}
	}
	allocated := storetest.Allocated(func() {
		u.reserve(writes)
		for i, w := range writes {
			u.change(store.SessionID(i), w.Changes[0])
		}
	})
	if allocated > size+1<<20 || u.batch.Len() < size {
		t.Errorf("a batch of %d bytes allocated %d", u.batch.Len(), allocated)
	}
}

func TestASmallBudgetMakesASmallStore(t *testing.T) {
	const budget = 30 << 20
	before := storetest.Heap()
	s, err := Open(t.TempDir(), Options{Memory: budget})
	testbed.Must(t, err)
	defer s.Close()
	queues := storetest.NewQueues(storetest.Driver{T: t, Store: s}, 100, 4<<10)
	for queues.Len() < 80 {
		testbed.Must(t, queues.Step(2, 0))
	}
	for id := range store.SessionID(100) {
		queues.Rows(id+1, store.ToDevice)
	}
	// With cgo, the memory tables and the cache lie outside Go's heap.
	metrics := s.db.Metrics()
	if kept := max(storetest.Heap()-before, int64(metrics.MemTable.Size)+metrics.BlockCache.Size); kept > budget/2 {
		t.Errorf("the store keeps %d MiB", kept>>20)
	}
}
