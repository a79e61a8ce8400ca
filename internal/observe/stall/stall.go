// Package stall tells a log's output that is slow from one that takes nothing, so that a stop
// waits for the first and not for the second.
package stall

import (
	"sync/atomic"
	"time"
)

const (
	// Patience is how long one write may take. A pipe's reader meets it by taking 4 KiB a second.
	Patience = time.Second
	// MaxWait bounds the wait for an output that keeps taking a little.
	MaxWait = 10 * time.Second

	pollInterval = Patience / 20
)

// Watch follows the calls that one goroutine makes to an output. Its zero value is ready to use.
type Watch struct {
	due atomic.Pointer[time.Time] // nil between calls
}

// During runs call, which has stalled once it has taken longer than patience.
func (w *Watch) During(patience time.Duration, call func() error) error {
	due := time.Now().Add(patience)
	w.due.Store(&due)
	defer w.due.Store(nil)
	return call()
}

func (w *Watch) stalled() bool {
	due := w.due.Load()
	return due != nil && time.Now().After(*due)
}

// Await reports whether done was closed before a call stalled or limit passed.
// It does not wait at all for a call that has stalled already.
func (w *Watch) Await(done <-chan struct{}, limit time.Duration) bool {
	for end := time.Now().Add(limit); !w.stalled() && time.Now().Before(end); {
		select {
		case <-done:
			return true
		case <-time.After(pollInterval):
		}
	}
	return false
}
