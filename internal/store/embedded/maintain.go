package embedded

import (
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	maintenanceInterval = 500 * time.Millisecond
	// Tables smaller than this are not worth shrinking.
	smallTables = 2 << 20
	// Deletions are flushed when they pause, but no more often than the first
	// and no later than the second of these.
	minFlushInterval = 10 * time.Second
	maxFlushInterval = 5 * time.Minute
)

// measure refreshes what Space reports.
func (s *Store) measure() *pebble.Metrics {
	metrics := s.db.Metrics()
	// Log files are left out but for their content: they are reused, and never shrink.
	s.disk.used.Store(int64(metrics.Table.Local.LiveSize + metrics.WAL.Size))
	s.disk.restoreBallast()
	s.disk.measureFree()
	return metrics
}

// maintain keeps Space fresh, and gives the disk back after a drain. Left alone,
// Pebble does that only when further writes push the deletions down.
func (s *Store) maintain() {
	ticker := time.NewTicker(maintenanceInterval)
	defer ticker.Stop()
	var r reclaimer
	idle := make(chan struct{}, 1)
	for {
		select {
		case <-ticker.C:
		case <-s.life.Done():
		}
		if s.enter(s.life) != nil {
			return
		}
		metrics := s.measure()
		s.leave()
		select {
		case idle <- struct{}{}:
			go func() {
				r.step(s, metrics)
				<-idle
			}()
		default:
		}
	}
}

type reclaimer struct {
	// These are counts of deletions.
	seen, flushed, compacted int64
	flushedAt                time.Time
	restUntil                time.Time
	// topLevel is the largest that level 0 has been, from just before the last flush on.
	topLevel int64
}

func (r *reclaimer) step(s *Store, metrics *pebble.Metrics) {
	deletions := s.deletions.Load()
	paused := deletions == r.seen
	r.seen = deletions
	tables := metrics.Table.Local.LiveSize
	if tables < smallTables || s.enter(s.life) != nil {
		return
	}
	defer s.leave()

	age := time.Since(r.flushedAt)
	if deletions != r.flushed && (paused && age > minFlushInterval || age > maxFlushInterval) {
		r.flushed, r.flushedAt = deletions, time.Now()
		r.topLevel = metrics.Levels[0].TablesSize
		_, _ = s.db.AsyncFlush() // A failure reaches backgroundError.
		return
	}
	garbage := metrics.Table.Garbage.PointDeletionsBytesEstimate + metrics.Table.Garbage.RangeDeletionsBytesEstimate
	if r.compacted != r.flushed {
		// The estimate is made once, from the levels below a deletion. It misses the rows
		// that were then in its own, even after they have moved down.
		r.topLevel = max(r.topLevel, metrics.Levels[0].TablesSize)
		garbage += uint64(r.topLevel)
	}
	if garbage < tables/3 || time.Now().Before(r.restUntil) {
		return
	}
	s.disk.secure(compactionFloor + ballastSize) // Only a compaction that makes room is worth the ballast.
	start := time.Now()
	if s.db.Compact(s.life, []byte{byte(store.State)}, []byte{sessionPrefix + 1}, true) == nil {
		r.compacted = r.flushed
	}
	// It gains nothing without room, or while a backup's snapshot keeps the rows alive.
	if s.db.Metrics().Table.Local.LiveSize > tables*7/8 {
		r.restUntil = time.Now().Add(max(2*time.Second, 5*time.Since(start)))
	}
}
