package wire

import (
	"sync/atomic"
	"time"
)

// maxLull is the longest that a lull keeps a loop from its sockets at a time.
const maxLull = time.Millisecond

// Lull is a time in which some Handlers could not answer what they read, as during a commit. Their
// input then gathers in the kernel, so that their loops wake once for many packets. It is only a hint,
// and holds back no write. One goroutine calls Begin and End.
type Lull struct {
	over atomic.Pointer[chan struct{}] // nil while there is none
}

// Begin starts a lull.
func (l *Lull) Begin() { l.over.Store(new(make(chan struct{}))) }

// End ends what Begin has started.
func (l *Lull) End() { close(*l.over.Swap(nil)) }

// wait returns when there is no lull, or at the latest at until. timer is the caller's to reuse.
func (l *Lull) wait(timer *time.Timer, until Instant) {
	over := l.over.Load()
	if over == nil {
		return
	}
	if left := time.Duration(until - Now()); left > 0 {
		timer.Reset(left)
		select {
		case <-*over:
			timer.Stop()
		case <-timer.C:
		}
	}
}
