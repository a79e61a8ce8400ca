package embedded

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The tests here lower the limit of the whole process, so they do not run in parallel.

func limitFiles(t *testing.T, limit int) (undo func()) {
	t.Helper()
	var old syscall.Rlimit
	testbed.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &old))
	testbed.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(limit), Max: old.Max}))
	undo = sync.OnceFunc(func() { testbed.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &old)) })
	t.Cleanup(undo)
	return undo
}

func openFiles(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	testbed.Must(t, err)
	return len(entries) - 1 // without the listing's own
}

// waitLog notes that the store has waited for a descriptor.
type waitLog struct{ waited atomic.Bool }

func (w *waitLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "waits for a file descriptor") {
		w.waited.Store(true)
	}
	return len(line), nil
}

func openSmall(t *testing.T, dir string) (*Store, *waitLog) {
	t.Helper()
	log := new(waitLog)
	s, err := Open(dir, Options{OpenFiles: MinOpenFiles, Memory: 1, Logger: zerolog.New(log)})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, s.Close()) })
	return s, log
}

func TestTheStoreStaysWithinItsDescriptors(t *testing.T) {
	dir := t.TempDir()
	before := openFiles(t)
	s, log := openSmall(t, dir)
	if always := openFiles(t) - before; always > 9+1 { // The ballast may be open.
		t.Errorf("an empty store has %d descriptors", always)
	}
	limitFiles(t, before+MinOpenFiles)
	queues := storetest.NewQueues(storetest.Driver{T: t, Store: s}, 4, 1<<10)
	// Each iterator keeps its tables open, while compactions replace them.
	var iterators []*pebble.Iterator
	for range 2 * MinOpenFiles {
		testbed.Must(t, queues.Step(5, 0))
		testbed.Must(t, s.db.Flush())
		iter, err := s.db.NewIter(nil)
		testbed.Must(t, err)
		defer iter.Close()
		iter.First()
		iterators = append(iterators, iter)
		if open := openFiles(t) - before; open > MinOpenFiles {
			t.Fatalf("the store has %d descriptors", open)
		}
	}
	var readers sync.WaitGroup
	for i, iter := range iterators {
		readers.Go(func() {
			messages := 0
			for iter.SeekGE([]byte{byte(store.ToDevice)}); iter.Valid() && iter.Key()[0] == byte(store.ToDevice); iter.Next() {
				messages++
			}
			if messages != 20*(i+1) {
				t.Errorf("iterator %d saw %d messages: %v", i, messages, iter.Error())
			}
		})
	}
	if readers.Wait(); log.waited.Load() {
		t.Error("the store ran out of descriptors")
	}
}

func TestTheStoreOutlastsALackOfDescriptors(t *testing.T) {
	// After a few flushes Pebble reuses its logs, which is another way to open a file.
	for _, flushes := range []int{0, 3} {
		s, log := openSmall(t, t.TempDir())
		queues := storetest.NewQueues(storetest.Driver{T: t, Store: s}, 1, 64<<10)
		for range flushes {
			testbed.Must(t, queues.Step(1, 0))
			testbed.Must(t, s.db.Flush())
		}
		undo := limitFiles(t, 0)
		committed := make(chan error)
		go func() { committed <- queues.Step(32, 0) }()
		testbed.Eventually(t, "the store to wait", log.waited.Load)
		if flushes > 0 {
			if _, err := s.Read(t.Context(), 1, store.Range{Table: store.ToDevice, MaxEntries: 1}); !isNoDescriptor(err) {
				t.Errorf("a read gave %v", err)
			}
		}
		undo()
		testbed.Must(t, <-committed)
		testbed.Must(t, s.db.Flush())
		if got := len(queues.Rows(1, store.ToDevice)); got != flushes+32 {
			t.Errorf("%d messages are stored", got)
		}
	}
}
