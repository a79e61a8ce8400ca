package timeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	writeInterval = time.Second
	// storeTimeout bounds each call to the store, and closeTimeout one that a stop or a reader waits for.
	storeTimeout = 10 * time.Second
	closeTimeout = 2 * time.Second
)

// Limits bound the history of all clients together.
type Limits struct {
	MaxAge   time.Duration
	MaxBytes int64
}

// Options are what a Log needs.
type Options struct {
	Limits
	Store store.History
	// Node is empty unless the store is shared.
	Node string
	// HasRoom reports whether the disk has room beyond what messages need.
	HasRoom func() bool
	Logger  zerolog.Logger
}

// Log is the timelines of all clients. It is safe for concurrent use, and a nil Log records nothing.
type Log struct {
	options Options
	// run tells this process's connections from those of an earlier one.
	run     string
	pending pending
	filling wait.Signal
	failing atomic.Bool

	// writing is held for the fields below it.
	writing   chan struct{}
	unwritten []store.HistoryEntry
	pruner    pruner

	stop   context.CancelFunc
	worker sync.WaitGroup
}

// Start returns a Log that writes until Close.
func Start(o Options) *Log {
	l := &Log{options: o, run: strings.ToLower(rand.Text()[:6]), filling: wait.NewSignal(), writing: make(chan struct{}, 1)}
	l.pruner = pruner{store: o.Store, limits: o.Limits, processes: processes{ownRun: l.run}}
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.worker.Go(func() { l.keepWriting(ctx) })
	return l
}

// Close writes what is left.
func (l *Log) Close() {
	l.stop()
	l.worker.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	l.report(l.write(ctx))
}

// Connection returns the value of Event.Connection for a connection's serial number.
func (l *Log) Connection(serial uint64) string { return l.run + "-" + strconv.FormatUint(serial, 10) }

// Add records an event as of now. It never waits for the store.
func (l *Log) Add(clientID string, e Event) {
	if l == nil || clientID == "" {
		return
	}
	e.Time, e.Node = time.Now().UTC().Truncate(time.Microsecond), l.options.Node
	if l.pending.add(Key(clientID), &e) {
		l.filling.Send()
	}
}

// Audited records what the audit log says of a client.
func (l *Log) Audited(r audit.Record) {
	if r.ClientID != "" && !r.Event.Routine() {
		l.Add(r.ClientID, eventOf(&r))
	}
}

// Lost counts the events that were not kept, because they came faster than the store took them.
func (l *Log) Lost() uint64 { return l.pending.lostSoFar() }

// Failing reports whether the last attempt to write has failed.
func (l *Log) Failing() bool { return l.failing.Load() }

func (l *Log) keepWriting(ctx context.Context) {
	ticker := time.NewTicker(writeInterval)
	defer ticker.Stop()
	for {
		filling := l.filling
		if l.Failing() {
			filling = nil // trying more often would not help
		}
		select {
		case <-ticker.C:
		case <-filling:
		case <-ctx.Done():
			return
		}
		// A write that is under way is finished, since one that is broken off may be stored twice.
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		stopSoon := context.AfterFunc(ctx, func() { time.AfterFunc(closeTimeout, cancel) })
		l.report(l.write(bounded))
		stopSoon()
		cancel()
	}
}

func (l *Log) report(err error) {
	switch wasFailing := l.failing.Swap(err != nil); {
	case err != nil && !wasFailing:
		l.options.Logger.Warn().Err(err).Msg("the clients' history cannot be written; traffic is not affected")
	case err == nil && wasFailing:
		l.options.Logger.Info().Msg("the clients' history is being written again")
	}
}

// write stores all events up to now, and prunes what is due. Those that fail are kept for the next call.
func (l *Log) write(ctx context.Context) error {
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := l.appendUnwritten(ctx)
	if err == nil {
		l.unwritten = entriesOf(l.pending.take())
		err = l.appendUnwritten(ctx)
	}
	return cmp.Or(err, l.pruner.pruneDue(ctx, time.Now()))
}

func (l *Log) appendUnwritten(ctx context.Context) error {
	if len(l.unwritten) == 0 {
		return nil
	}
	if !l.options.HasRoom() {
		return store.ErrFull
	}
	stored, err := l.options.Store.Append(ctx, l.unwritten)
	l.pruner.grown(l.unwritten[:stored])
	if l.unwritten = l.unwritten[stored:]; err == nil {
		l.unwritten = nil
	}
	return err
}

func bucketOf(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % store.HistoryBuckets) }

func entriesOf(clients map[string][]Event) (entries []store.HistoryEntry) {
	for key, events := range clients {
		for i := range events {
			line, _ := json.Marshal(&events[i]) // only a year beyond 9999 fails
			entries = append(entries, store.HistoryEntry{Bucket: bucketOf(key), ClientID: key, Event: line})
		}
	}
	slices.SortStableFunc(entries, func(a, b store.HistoryEntry) int { return cmp.Compare(a.Bucket, b.Bucket) })
	return entries
}
