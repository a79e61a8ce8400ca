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
)

const (
	// window is how long repeats are summed, and how often a failed write is tried again.
	window = time.Second
	// stallTimeout is how long a write may take before the log counts as failing.
	stallTimeout = 10 * time.Second
	// reminderInterval is how often a lasting failure is reported.
	reminderInterval = time.Minute
)

var (
	errStalled = errors.New("the audit log's output is taking nothing")
	errClosed  = errors.New("the audit log is closed")
)

// Options configure a Log.
type Options struct {
	// Path is the file to append to. If it is empty, records go to Output.
	Path string
	// Output takes the records when there is no Path; nil means standard output.
	Output io.Writer
	// MaxSize is the size in bytes at which the file is rotated; 0 means never.
	MaxSize int64
	// MaxFiles is how many rotated files are kept.
	MaxFiles int
	// Logger is the operational log, which is told when the audit log fails and recovers.
	Logger zerolog.Logger
}

// Log is an audit log. It is safe for concurrent use, and a nil *Log discards records.
type Log struct {
	logger    zerolog.Logger
	observers atomic.Pointer[[]func(Record)]
	wake      chan struct{}
	requests  chan request
	done      chan struct{}

	mu       sync.Mutex
	table    table
	failure  error
	reported time.Time

	// Only the writing goroutine uses these.
	out       output
	unwritten [][]byte
}

// request has the writing goroutine flush, and then reopen or close its output.
type request struct {
	reopen, close bool
	result        chan error
}

// Open opens the log, and makes its file and folder if need be.
func Open(o Options) (*Log, error) {
	l := &Log{logger: o.Logger, wake: make(chan struct{}, 1), requests: make(chan request), done: make(chan struct{})}
	switch {
	case o.Path != "":
		f := &file{path: o.Path, maxSize: o.MaxSize, maxFiles: max(1, o.MaxFiles), logger: o.Logger}
		if err := f.open(); err != nil {
			return nil, fmt.Errorf("cannot open the audit log: %w", err)
		}
		l.out = f
	case o.Output != nil:
		l.out = &stream{to: o.Output}
	default:
		l.out = &stream{to: os.Stdout}
	}
	go l.run()
	return l, nil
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
	isNew := l.table.add(r, time.Now())
	l.mu.Unlock()
	if isNew {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

// Flush waits until all that was written so far, sums included, is in the file.
func (l *Log) Flush() error { return l.ask(request{}) }

// Reopen closes the file and opens its path again, for logrotate.
func (l *Log) Reopen() error { return l.ask(request{reopen: true}) }

// Close writes what is pending and closes the file. What the file does not take goes to
// the operational log. Closing again does nothing.
func (l *Log) Close() error {
	err := l.ask(request{close: true})
	if errors.Is(err, errClosed) {
		return nil
	}
	if errors.Is(err, errStalled) {
		l.spill(l.take(true))
	}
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

func (l *Log) ask(r request) error {
	if l == nil {
		return nil
	}
	r.result = make(chan error, 1)
	timeout := time.After(stallTimeout)
	select {
	case l.requests <- r:
	case <-l.done:
		return errClosed
	case <-timeout:
		return errStalled
	}
	select {
	case err := <-r.result:
		return err
	case <-timeout:
		return errStalled
	}
}
