package logging

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/stall"
)

const (
	maxQueuedLines = 16384
	maxQueuedBytes = 8 << 20
	// noticeInterval is how often a reader that never catches up is told what it has missed.
	noticeInterval = 10 * time.Second
)

var droppedLines atomic.Uint64

// DroppedLines returns how many lines the logs of this process have lost to a slow or failing output.
func DroppedLines() uint64 { return droppedLines.Load() }

// queue stands between the goroutines that carry traffic and an output that may stall,
// such as a pipe that no one reads. It counts the lines that do not fit, and says so later.
type queue struct {
	out   io.Writer
	watch stall.Watch
	lines chan []byte
	size  atomic.Int64
	// untold is how many dropped lines the reader has not been told of.
	untold atomic.Uint64

	stopOnce  sync.Once
	stopping  chan struct{}
	outOfTime atomic.Bool
	stopped   chan struct{}
}

func newQueue(out io.Writer) *queue {
	q := &queue{out: out, lines: make(chan []byte, maxQueuedLines), stopping: make(chan struct{}), stopped: make(chan struct{})}
	go q.drain()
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
	q.drop()
	return len(line), nil
}

func (q *queue) drop() {
	q.untold.Add(1)
	droppedLines.Add(1)
}

func (q *queue) drain() {
	defer close(q.stopped)
	told := time.Now()
	for {
		select {
		case line := <-q.lines:
			q.size.Add(-int64(len(line)))
			if q.outOfTime.Load() || q.send(line) != nil {
				q.drop()
			}
		case <-q.stopping:
			if len(q.lines) == 0 {
				q.tellDropped()
				return
			}
		}
		if len(q.lines) == 0 || time.Since(told) >= noticeInterval && !q.outOfTime.Load() {
			q.tellDropped()
			told = time.Now()
		}
	}
}

func (q *queue) send(line []byte) error {
	return q.watch.During(stall.Patience, func() error {
		_, err := q.out.Write(line)
		return err
	})
}

func (q *queue) tellDropped() {
	lines := q.untold.Swap(0)
	if lines == 0 {
		return
	}
	var notice bytes.Buffer
	log := stamped(&notice)
	log.Warn().Uint64("lines", lines).Msg("log lines were dropped, as the log's reader was too slow")
	if q.send(notice.Bytes()) != nil {
		q.untold.Add(lines)
	}
}

// stop waits for as long as the output takes lines. One that is still at it after stall.MaxWait
// gets the number of the remaining lines in their place.
func (q *queue) stop() {
	q.stopOnce.Do(func() { close(q.stopping) })
	if !q.watch.Await(q.stopped, stall.MaxWait) {
		q.outOfTime.Store(true)
		q.watch.Await(q.stopped, 2*stall.Patience) // for the line under way, and the notice
	}
}
