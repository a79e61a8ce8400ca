package embedded

import (
	"runtime"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// BenchmarkMillion queues a million messages of 100 bytes over 1,000 sessions, and drains them.
func BenchmarkMillion(b *testing.B) {
	for b.Loop() {
		dir := b.TempDir()
		queues := storetest.NewQueues(mustOpen(b, nil, dir), 1000, 100)
		timed := func(unit string, work func()) {
			start := time.Now()
			work()
			b.ReportMetric(time.Since(start).Seconds()*1000, unit)
		}
		fillTo := func(length int) {
			for queues.Len() < length {
				testbed.Must(b, queues.Step(2, 0))
			}
			testbed.Must(b, queues.Store.Close())
		}
		start := func() {
			queues.Driver = mustOpen(b, nil, dir)
			queues.Reclaim()
		}
		fillTo(100)
		timed("start-at-100k-ms", start)
		timed("fill-ms", func() { fillTo(1000) })
		timed("start-at-1M-ms", start)
		b.ReportMetric(float64(queues.Store.Space().Used>>20), "full-MiB")
		timed("drain-ms", func() {
			for queues.Len() > 0 {
				testbed.Must(b, queues.Step(0, 10))
			}
		})
		timed("disk-back-ms", func() {
			testbed.Eventually(b, "the disk", func() bool { return queues.Store.Space().Used < smallTables })
		})
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.Sys>>20), "peak-Go-MiB")
	}
}
