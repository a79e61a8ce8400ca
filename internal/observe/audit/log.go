// Package audit writes the audit log: one JSON line for each thing that mqttwall refused,
// repaired, dropped or was told to change.
//
// Records go into a bounded table that sums repeats, and one goroutine empties the table
// into the file. So neither a flood nor a failing file can stall a caller or lose a count.
package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/stall"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// window is how long repeats are summed, and how often a failed write is tried again.
	window = time.Second
	// stallTimeout is how long a write may take before the log counts as failing.
	stallTimeout = 10 * time.Second
	// syncPatience is how long a stop waits for a sync, which a busy but healthy disk can take seconds over.
	syncPatience = 5 * time.Second
	// reminderInterval is how often a lasting failure is reported.
	reminderInterval = time.Minute
)

var (
	errStalled = errors.New("the audit log's output is taking nothing")
	errClosed  = errors.New("the audit log is closed")
)

// Options configure a Log.
type Options struct {
	// Node is the name that every line has.
	Node string
	// Path is the file to append to. If it is empty, records go to Output.
	Path string
	// Output takes the records when there is no Path; nil means standard output.
	Output io.Writer
	// MaxSize is the size in bytes at which the file is rotated; 0 means never.
	MaxSize int64
	// MaxFiles is how many rotated files are kept.
	MaxFiles int
	// CopyTo, if set, gets the records too, whatever becomes of the file.
	CopyTo Receiver
	// Logger is the operational log, which is told when the audit log fails and recovers.
	Logger zerolog.Logger
}

// Log is an audit log. It is safe for concurrent use, and a nil *Log discards records.
type Log struct {
	node      string
	copier    *copier // nil without Options.CopyTo
	logger    zerolog.Logger
	observers atomic.Pointer[[]func(Record)]
	out       output // only the writing goroutine uses it
	watch     stall.Watch

	// These ask things of the writing goroutine.
	wake, reopens wait.Signal
	closing       chan struct{}
	flushes       chan chan error

	closeOnce sync.Once
	closeErr  error // set before done is closed
	done      chan struct{}

	mu    sync.Mutex
	table table
	// unwritten has left the table, and the output has yet to take it.
	unwritten []entry
	failure   error
	reported  time.Time
}

// Open opens the log, and makes its file and folder if need be. A path that neither opens nor
// fails, such as a FIFO without a reader, gives a log that is failing until it does open.
func Open(o Options) (*Log, error) {
	l := &Log{
		node: o.Node, logger: o.Logger, out: outputFor(o), wake: wait.NewSignal(), reopens: wait.NewSignal(),
		closing: make(chan struct{}), flushes: make(chan chan error), done: make(chan struct{}),
	}
	if o.CopyTo != nil {
		l.copier = startCopier(o.Node, o.CopyTo)
	}
	var err error
	tried := make(chan struct{})
	go func() {
		err = l.call(stall.Patience, l.out.reopen)
		close(tried)
		l.run()
	}()
	if !l.watch.Await(tried, stall.MaxWait) {
		l.setFailure(errStalled)
	} else if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the audit log: %w", err), l.Close())
	}
	return l, nil
}

func outputFor(o Options) output {
	switch {
	case o.Path != "":
		return &file{path: o.Path, maxSize: o.MaxSize, maxFiles: max(1, o.MaxFiles), logger: o.Logger}
	case o.Output != nil:
		return &stream{to: o.Output}
	}
	return &stream{to: os.Stdout}
}

// Observe has f called with every record, before summing, on the goroutine that writes it.
// Count is at least 1. f must be quick, and must copy Evidence to keep it.
func (l *Log) Observe(f func(Record)) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	observers := []func(Record){f}
	if old := l.observers.Load(); old != nil {
		observers = slices.Concat(*old, observers)
	}
	l.observers.Store(&observers)
}

// Write adds a record. It never waits for the file, and keeps no reference to r's memory.
func (l *Log) Write(r Record) {
	if l == nil {
		return
	}
	r.bound()
	if observers := l.observers.Load(); observers != nil {
		for _, observe := range *observers {
			observe(r)
		}
	}
	l.mu.Lock()
	now := time.Now()
	isNew := l.table.add(r, now)
	l.mu.Unlock()
	if l.copier != nil {
		l.copier.add(r, now)
	}
	if isNew {
		l.wake.Send()
	}
}

// Reopen has the next write go to the file that the path now names, for logrotate.
// It does not wait, and a failure goes to the operational log.
func (l *Log) Reopen() {
	if l != nil {
		l.reopens.Send()
	}
}

// Close writes what is pending and closes the file. It waits while the output takes records, for
// stall.MaxWait at most, and gives the rest to the operational log. Closing again does nothing.
func (l *Log) Close() (err error) {
	if l == nil {
		return nil
	}
	l.closeOnce.Do(func() {
		close(l.closing)
		if l.copier != nil {
			l.copier.close()
		}
		ended := l.watch.Await(l.done, stall.MaxWait)
		spilled := l.spill()
		if ended {
			err = l.closeErr
		} else if spilled > 0 {
			err = errStalled
		}
	})
	return err
}

// Err returns why the log cannot be written at present, or nil.
func (l *Log) Err() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// Flush waits until all that was written so far, sums included, is in the file.
func (l *Log) Flush() error {
	if l == nil {
		return nil
	}
	result := make(chan error, 1)
	timeout := time.After(stallTimeout)
	select {
	case l.flushes <- result:
	case <-l.done:
		return errClosed
	case <-timeout:
		return errStalled
	}
	select {
	case err := <-result:
		return err
	case <-timeout:
		return errStalled
	}
}
