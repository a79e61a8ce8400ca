package storetest

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// Heap returns the bytes that are reachable, not counting what waits in a sync.Pool.
func Heap() int64 {
	runtime.GC()
	runtime.GC()
	return metric("/gc/heap/live:bytes")
}

// Allocated returns how many bytes the whole process allocates during work.
func Allocated(work func()) int64 {
	before := metric("/gc/heap/allocs:bytes")
	work()
	return metric("/gc/heap/allocs:bytes") - before
}

func metric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// BenchmarkMemory queues 512 MiB that do not compress, and then drains them with 16 readers.
// It reports the peaks of the whole process, which include the messages that the callers hold.
// It needs Linux, and is meant to run under GOMEMLIMIT, as a node does.
func BenchmarkMemory(b *testing.B, open func(*testing.B) store.Store) {
	const total = 512 << 20
	for _, load := range []struct{ size, commit, sessions int }{
		{16 << 20, 16 << 20, 8}, {1 << 20, 2 << 20, 128}, {64 << 10, 16 << 20, 2000}, {64 << 10, 2 << 20, 2000},
	} {
		b.Run(fmt.Sprintf("%dKiB-in-%dMiB", load.size>>10, load.commit>>20), func(b *testing.B) {
			for b.Loop() {
				d := Driver{T: b, Store: open(b)}
				claims := make([]store.Claim, load.sessions)
				for i := range claims {
					claims[i] = d.Acquire(strconv.Itoa(i)).Claim
				}
				reportPeaks(b, "write", func() {
					value := make([]byte, load.size)
					_, _ = rand.Read(value)
					var writes []store.Write
					for n := range total / load.size {
						changes := []store.Change{{Table: store.ToDevice, Key: uint64(n), Value: value}, Put(store.State, 1, "state")}
						if writes = append(writes, store.Write{Claim: claims[n%len(claims)], Changes: changes}); len(writes)*load.size == load.commit {
							d.Commit(writes...)
							writes = nil
						}
					}
				})
				reportPeaks(b, "drain", func() {
					var readers errgroup.Group
					readers.SetLimit(16)
					for _, claim := range claims {
						readers.Go(func() error { return drain(d, claim) })
					}
					testbed.Must(b, readers.Wait())
				})
				b.ReportMetric(float64(Heap()>>20), "idle-live-MiB")
			}
		})
	}
}

func drain(d Driver, claim store.Claim) error {
	for rows := (store.Range{Table: store.ToDevice, MaxEntries: 1, MaxBytes: 1}); ; {
		page, err := d.Store.Read(d.T.Context(), claim.Session, rows)
		if len(page) == 0 {
			return err
		}
		key := page[0].Key
		rows.From = key + 1
		if _, err := d.Store.Commit(d.T.Context(), []store.Write{{Claim: claim, Changes: []store.Change{Delete(store.ToDevice, key)}}}); err != nil {
			return err
		}
	}
}

func reportPeaks(b *testing.B, phase string, work func()) {
	debug.FreeOSMemory()
	const resetPeak = "5" // proc_pid_clear_refs(5)
	if err := os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0); err != nil {
		b.Skip(err)
	}
	done, peak, start := make(chan struct{}), make(chan int64), time.Now()
	go func() {
		for live := int64(0); ; live = max(live, metric("/gc/heap/live:bytes")) {
			select {
			case <-time.After(time.Millisecond):
			case <-done:
				peak <- live
				return
			}
		}
	}()
	work()
	close(done)
	status, err := os.ReadFile("/proc/self/status")
	testbed.Must(b, err)
	resident, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	testbed.Must(b, err)
	b.ReportMetric(float64(resident>>10), phase+"-RSS-MiB")
	b.ReportMetric(float64(<-peak>>20), phase+"-live-MiB")
	b.ReportMetric(time.Since(start).Seconds(), phase+"-s")
}
