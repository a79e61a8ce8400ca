package protocol

import (
	"math"
	"time"
)

// Tighter returns the lower of two limits, where 0 means none.
func Tighter[T int | time.Duration](a, b T) T {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// Seconds returns d as an interval of MQTT 5.0.
func Seconds(d time.Duration) uint32 {
	return uint32(min(d/time.Second, math.MaxUint32))
}
