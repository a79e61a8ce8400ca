package embedded

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestEachClaimedSessionGetsItsOwnState(t *testing.T) {
	t.Parallel()
	d := mustOpen(t, vfs.NewMem(), memDir)
	const sessions = 60
	var free []store.Claim
	for i := range sessions {
		claim := d.Acquire(fmt.Sprint(i)).Claim
		for key := range uint64(i % 4) { // Some have no rows.
			d.Write(claim, storetest.Put(store.State, key, fmt.Sprint(i, key)))
		}
		switch {
		case i%7 == 0:
			d.Commit(store.Write{Claim: claim, Remove: true})
		case i%5 > 1: // The others stay claimed, and lie between.
			free = append(free, claim)
		}
	}
	for _, batch := range []int{1, 4, sessions} {
		d.Unclaim(free...)
		for i := 0; i < len(free); {
			page := d.AcquireUnclaimed(batch)
			if len(page) != min(batch, len(free)-i) {
				t.Fatalf("a page of %d behind %d of %d sessions", len(page), i, len(free))
			}
			for _, session := range page {
				d.WantEntries(session.State, d.Rows(free[i].Session, store.State)...)
				free[i] = session.Claim
				i++
			}
		}
	}
}

// BenchmarkClaimAll claims 100,000 sessions of a store that was just opened, as a node does at its start.
func BenchmarkClaimAll(b *testing.B) {
	const sessions, batch = 100_000, 256
	dir := b.TempDir()
	loadIdleSessions(b, dir, sessions)
	var kept int64
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		d := mustOpen(b, nil, dir)
		before := liveHeap()
		b.StartTimer()
		for claimed := 0; claimed < sessions; {
			got := len(d.AcquireUnclaimed(batch))
			if claimed += got; got == 0 {
				b.Fatalf("only %d sessions were claimed", claimed)
			}
		}
		b.StopTimer()
		kept = liveHeap() - before
		testbed.Must(b, d.Store.Close())
		b.StartTimer()
	}
	b.ReportMetric(float64(kept)/sessions, "kept-B/claim")
}

// loadIdleSessions makes a store whose sessions have four small State rows each.
func loadIdleSessions(b *testing.B, dir string, sessions store.SessionID) {
	loader, err := Load(b.Context(), dir, Options{})
	testbed.Must(b, err)
	put := func(r archive.Record) { testbed.Must(b, loader.Put(b.Context(), r)) }
	put(archive.Record{Kind: archive.LastSession, Session: sessions})
	for id := store.SessionID(1); id <= sessions; id++ {
		put(archive.Record{Kind: archive.Session, Session: id, Name: fmt.Sprintf("sensor-%017d", id)})
		for key := range uint64(4) {
			put(archive.Record{Kind: archive.Row, Session: id, Table: store.State, Key: key, Value: fmt.Appendf(nil, "%048d", id)})
		}
	}
	testbed.Must(b, loader.Finish(b.Context()))
	testbed.Must(b, loader.Close())
}

func liveHeap() int64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // The second one empties the pools.
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}
