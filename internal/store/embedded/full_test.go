package embedded

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// tightDisk reports the room that a test sets, and fails writes to the files that it names.
type tightDisk struct {
	vfs.FS
	free     atomic.Uint64
	failing  atomic.Pointer[string]
	failures atomic.Int64
	logged   atomic.Int64
}

func openOnTightDisk(t *testing.T, fault error) (*tightDisk, *Store) {
	t.Helper()
	disk := &tightDisk{}
	disk.free.Store(1 << 30)
	disk.FS = errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if suffix := disk.failing.Load(); suffix != nil && op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, *suffix) {
			disk.failures.Add(1)
			return fault
		}
		return nil
	}))
	s, err := Open(memDir, Options{FS: disk, Logger: zerolog.New(disk).Level(zerolog.InfoLevel)})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return disk, s
}

func (d *tightDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load()}, nil
}

// Write counts the lines of the store's log.
func (d *tightDisk) Write(line []byte) (int, error) {
	d.logged.Add(1)
	return len(line), nil
}

func wantFull(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, store.ErrFull) {
		t.Fatalf("got %v, want ErrFull", err)
	}
}

func TestGrowthStopsBeforeDraining(t *testing.T) {
	t.Parallel()
	disk, s := openOnTightDisk(t, nil)
	queues := storetest.NewQueues(storetest.Driver{T: t, Store: s}, 1, 1<<10)
	disk.free.Store(growthFloor + 1<<20)
	testbed.Must(t, queues.Step(10, 0))
	wantFull(t, queues.Step(1000, 0))

	disk.free.Store(growthFloor - 1)
	wantFull(t, queues.Step(1, 0))
	_, err := s.Acquire(t.Context(), "new")
	wantFull(t, err)
	if free := s.Space().Free; free != 0 {
		t.Errorf("Free is %d", free)
	}
	testbed.Must(t, queues.Step(0, 1))

	disk.free.Store(commitFloor - 1)
	wantFull(t, queues.Step(0, 1))

	disk.free.Store(1 << 30)
	testbed.Must(t, queues.Step(1, 0))
	if got := len(queues.Rows(1, store.ToDevice)); got != 10 {
		t.Errorf("%d messages are stored", got)
	}
}

// Another program takes the last room after the store has checked.
func TestWritesWaitForRoom(t *testing.T) {
	t.Parallel()
	for _, file := range []string{".log", ".sst", "MANIFEST"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			disk, s := openOnTightDisk(t, syscall.ENOSPC)
			d := storetest.Driver{T: t, Store: s}
			claim := d.Acquire("device").Claim
			d.Write(claim, storetest.Put(store.ToBroker, 1, "before"))
			disk.failing.Store(&file)
			if file != ".log" {
				_, err := s.db.AsyncFlush()
				testbed.Must(t, err)
			}
			during := storetest.Put(store.ToBroker, 2, "during")
			testbed.Eventually(t, "a refused commit", func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				_, err := s.Commit(ctx, []store.Write{{Claim: claim, Changes: []store.Change{during}}})
				return err != nil && disk.failures.Load() > 4
			})
			if free, lines := s.Space().Free, disk.logged.Load(); free != 0 || lines != 1 {
				t.Errorf("Free is %d, and %d lines were logged", free, lines)
			}
			disk.failing.Store(nil)
			testbed.Eventually(t, "room", func() bool { return s.Space().Free > 0 })
			d.Write(claim, during)
			d.WantRows(claim.Session, store.ToBroker, storetest.Row(1, "before"), storetest.Row(2, "during"))
		})
	}
}

func TestFailingBackgroundWorkIsPaced(t *testing.T) {
	t.Parallel()
	disk, s := openOnTightDisk(t, syscall.EIO)
	testbed.Must(t, storetest.NewQueues(storetest.Driver{T: t, Store: s}, 1, 10).Step(1, 0))
	disk.failing.Store(new(".sst"))
	start := time.Now()
	flushed, err := s.db.AsyncFlush()
	testbed.Must(t, err)
	testbed.Eventually(t, "three attempts", func() bool { return disk.failures.Load() >= 3 })
	if took, lines := time.Since(start), disk.logged.Load(); took < failurePause || lines != 1 {
		t.Errorf("three attempts took %s and logged %d lines", took, lines)
	}
	disk.failing.Store(nil)
	<-flushed
}

func TestADrainGivesTheDiskBack(t *testing.T) {
	t.Parallel()
	for name, drain := range map[string]func(*storetest.Queues){
		"one by one": func(q *storetest.Queues) { testbed.Must(q.T, q.Step(0, q.Len())) },
		"by removal": func(q *storetest.Queues) { q.Commit(store.Write{Claim: q.Peek("device-0").Claim, Remove: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := mustOpen(t, vfs.NewMem(), memDir)
			s := d.Store.(*Store)
			queues := storetest.NewQueues(d, 1, 8<<10)
			for range 2 {
				testbed.Must(t, errors.Join(queues.Step(200, 0), s.db.Flush()))
			}
			testbed.Eventually(t, "the tables to count", func() bool { return s.Space().Used > 3<<20 })
			drain(queues)
			testbed.Eventually(t, "the disk", func() bool { return s.Space().Used < 100<<10 })
		})
	}
}

// The time that a compaction takes follows the length of the queues.
func TestOpenWaitsForNoCompaction(t *testing.T) {
	t.Parallel()
	disk, s := openOnTightDisk(t, nil)
	queues := storetest.NewQueues(storetest.Driver{T: t, Store: s}, 2, 10)
	s.disk.serving.Store(false)
	for range 6 {
		testbed.Must(t, errors.Join(queues.Step(1, 0), s.db.Flush()))
	}
	testbed.Must(t, s.Close())

	var early atomic.Bool
	blocked := make(chan struct{})
	watched := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".sst") {
			select {
			case <-blocked:
			case <-time.After(testbed.Patience):
				early.Store(true)
			}
		}
		return nil
	}))
	again := mustOpen(t, watched, memDir).Store.(*Store)
	close(blocked)
	if early.Load() {
		t.Error("Open waited for a table to be written")
	}
	testbed.Eventually(t, "the postponed compaction", func() bool { return again.db.Metrics().Levels[0].Sublevels < 4 })
}
