package upstream

import (
	"math"
	"sync/atomic"
	"time"
)

// moment is a point on the monotonic clock that needs no lock. The zero moment stands for never.
type moment struct{ sinceEpoch atomic.Int64 }

var epoch = time.Now().Add(-time.Second)

func (m *moment) mark() { m.sinceEpoch.Store(int64(time.Since(epoch))) }

func (m *moment) isSet() bool { return m.sinceEpoch.Load() != 0 }

func (m *moment) clear() {
	if m.isSet() {
		m.sinceEpoch.Store(0)
	}
}

// age is the longest there is for never.
func (m *moment) age() time.Duration {
	if at := m.sinceEpoch.Load(); at != 0 {
		return time.Since(epoch) - time.Duration(at)
	}
	return math.MaxInt64
}

// olderThan is false for never.
func (m *moment) olderThan(limit time.Duration) bool {
	age := m.age()
	return age > limit && age != math.MaxInt64
}
