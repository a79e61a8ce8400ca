// Package work keeps slow decisions of the rules off the socket loops.
//
// A decision is first tried where it is asked for, within a small allowance. If that is exceeded,
// it becomes a Job. A Job starts anew in the quick lane, with a larger allowance, and if need be
// once more in the slow lane, with none. So a cheap decision never waits for a costly one to end.
package work

import (
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/rules"
)

const (
	inlineSteps = 2_000  // about 0.2 ms
	quickSteps  = 20_000 // about 2 ms

	// Work on the loops must be followed by a third of its time without any. It may run up maxOwed
	// of that, which takes 3 ms. While a crowd of Jobs shows that a loop has many busy connections
	// to go round, it must be followed by three times its time.
	restRatio = 3
	maxOwed   = time.Millisecond
	crowd     = 8
)

// A Job works on a copy of its message, and first takes room for that. Each size has a room of its
// own, so that small messages do not wait for large ones. Up to freeCopy bytes need none.
const freeCopy = 1 << 10

var roomSizes = [...]struct{ largestMessage, bytes int }{{32 << 10, 8 << 20}, {512 << 10, 8 << 20}, {math.MaxInt, 16 << 20}}

// Decide is a question to the rules, such as a Binding's PublishWithin.
type Decide func(rules.Message, *rules.Allowance) rules.Decision

// Pool shares the processors among the decisions of all connections. It has goroutines only while
// it has Jobs, and is safe for concurrent use.
type Pool struct {
	quick, slow lane
	rooms       [len(roomSizes)]*semaphore.Weighted
	loops       int
	jobs        atomic.Int32 // in the quick lane or waiting for it
	rested      atomic.Int64 // the wire.Instant at which the loops owe no rest
}

// NewPool returns a Pool for a process with this many processors, half of which run socket loops.
func NewPool(processors int) *Pool {
	p := &Pool{loops: max(1, processors/2)}
	// A decoded payload takes some 40 times its size, so the slow lane stays narrow on any machine.
	p.quick.free, p.slow.free = max(1, processors/4), min(max(1, processors/4), 4)
	for i, size := range roomSizes {
		p.rooms[i] = semaphore.NewWeighted(int64(size.bytes))
	}
	return p
}

// Try decides at once, unless that takes too long or the loops have done too much of it lately.
func (p *Pool) Try(decide Decide, m rules.Message) (d rules.Decision, decided bool) {
	start := wire.Now()
	if wire.Instant(p.rested.Load()) > start.Add(maxOwed) {
		return d, false
	}
	a := rules.Allowance{Steps: inlineSteps}
	d = decide(m, &a)
	took := int64(wire.Now()-start) / int64(p.loops)
	rest := took / restRatio
	if p.jobs.Load() >= crowd {
		rest = took * restRatio
	}
	for {
		old := p.rested.Load()
		if p.rested.CompareAndSwap(old, max(old, int64(start))+took+rest) {
			return d, !a.Exceeded()
		}
	}
}

// roomFor returns where a copy of size bytes is counted, and as how much. One that is larger than
// its room has that to itself.
func (p *Pool) roomFor(size int) (*semaphore.Weighted, int64) {
	i := 0
	for size > roomSizes[i].largestMessage {
		i++
	}
	return p.rooms[i], int64(min(size, roomSizes[i].bytes))
}
