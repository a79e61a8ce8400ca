package hold

import (
	"testing"
	"time"
)

// A slow machine can only lengthen the time.
func TestHeldSocketsAreReadOnceAMillisecondDuringACommit(t *testing.T) {
	r := startRig(t)
	writer, other := r.device("writer"), r.device("other")
	commit := r.store.stall(t, beforeCommit)
	sendReading(writer)
	commit.wait()
	const trips = 50
	start := time.Now()
	for range trips + 2 {
		other.Ping()
	}
	if took := time.Since(start); took < trips*time.Millisecond {
		t.Errorf("%d round trips took only %v", trips, took)
	}
}
