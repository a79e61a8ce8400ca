package postgres

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
)

// It measures the whole process, so it does not run in parallel.
func TestALargeValueIsReadOnceAndNotKept(t *testing.T) {
	d, _ := join(t, newCluster(t, pgtest.Start(t, "fsync=off")))
	value, claim := bytes.Repeat([]byte("0123456"), 8<<20/7), d.Acquire("a").Claim
	before := storetest.Heap()
	d.Write(claim, store.Change{Table: store.ToDevice, Key: 1, Value: value})
	d.Write(claim, storetest.Put(store.State, 1, "pgx keeps a commit until the next one"))
	for range generalConnections {
		allocated := storetest.Allocated(func() { d.WantRows(claim.Session, store.ToDevice, store.Entry{Key: 1, Value: value}) })
		if allocated > int64(len(value))*7/4 {
			t.Errorf("reading %d bytes allocated %d", len(value), allocated)
		}
	}
	if kept := storetest.Heap() - before; kept > 4<<20 {
		t.Errorf("the connections keep %d MiB", kept>>20)
	}
	runtime.KeepAlive(value)
}
