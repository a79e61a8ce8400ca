package logging

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxQueuedLines = 16384
	maxQueuedBytes = 8 << 20
	stopTimeout    = 2 * time.Second
)

// queue stands between the goroutines that carry traffic and an output that may stall,
// such as a pipe that no one reads. It counts the lines that do not fit, and says so later.
type queue struct {
	lines    chan []byte
	size     atomic.Int64
	dropped  atomic.Uint64
	stopOnce sync.Once
	stopping chan struct{}
	stopped  chan struct{}
}

func newQueue(out io.Writer) *queue {
	q := &queue{lines: make(chan []byte, maxQueuedLines), stopping: make(chan struct{}), stopped: make(chan struct{})}
	go q.drain(out)
	return q
}

func (q *queue) Write(line []byte) (int, error) {
	if q.size.Add(int64(len(line))) <= maxQueuedBytes {
		select {
		case q.lines <- bytes.Clone(line):
			return len(line), nil
		default:
		}
	}
	q.size.Add(-int64(len(line)))
	q.dropped.Add(1)
	return len(line), nil
}

func (q *queue) drain(out io.Writer) {
	defer close(q.stopped)
	direct := stamped(out)
	for {
		select {
		case line := <-q.lines:
			q.size.Add(-int64(len(line)))
			_, _ = out.Write(line) // there is nowhere left to report a failure
		case <-q.stopping:
			if len(q.lines) == 0 {
				return
			}
		}
		if len(q.lines) == 0 && q.dropped.Load() > 0 {
			direct.Warn().Uint64("lines", q.dropped.Swap(0)).Msg("log lines were dropped, as the log's reader was too slow")
		}
	}
}

func (q *queue) stop() {
	q.stopOnce.Do(func() { close(q.stopping) })
	select {
	case <-q.stopped:
	case <-time.After(stopTimeout):
	}
}
