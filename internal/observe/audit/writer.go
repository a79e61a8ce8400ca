package audit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/stall"
)

// encodeAhead is how many records are lines at a time, since escapes can make a line six times its text.
const encodeAhead = 64

// run is the writing goroutine. A new kind of record is written at once, and its repeats
// when the window ends.
func (l *Log) run() {
	defer close(l.done)
	ticker := time.NewTicker(window)
	defer ticker.Stop()
	for {
		select {
		case <-l.wake:
			if len(l.nextUnwritten()) == 0 {
				_ = l.flush(false) // reported, and tried again at the next tick
			}
		case <-ticker.C:
			_ = l.flush(true) // likewise
		case <-l.reopens:
			l.reopen()
		case result := <-l.flushes:
			result <- l.flush(true)
		case <-l.closing:
			l.closeErr = errors.Join(l.flush(true), l.call(syncPatience, l.out.close))
			return
		}
	}
}

// call makes every call to the output, as any of them may never return.
func (l *Log) call(patience time.Duration, f func() error) error {
	watchdog := time.AfterFunc(stallTimeout, func() { l.setFailure(errStalled) })
	defer watchdog.Stop()
	return l.watch.During(patience, f)
}

func (l *Log) reopen() {
	if err := l.call(syncPatience, l.out.reopen); err != nil {
		l.logger.Error().Err(err).Msg("cannot reopen the audit file")
	}
}

// flush writes the new records, and at the end of a window the sums too. While earlier
// records are unwritten it takes no more, so that the table goes on summing.
func (l *Log) flush(endWindow bool) error {
	err := l.writeUnwritten()
	if err == nil {
		l.take(endWindow)
		err = l.writeUnwritten()
	}
	if err == nil && endWindow {
		err = l.call(syncPatience, l.out.sync)
	}
	if err != nil {
		err = fmt.Errorf("cannot write the audit log: %w", err)
	}
	l.setFailure(err)
	return err
}

func (l *Log) writeUnwritten() error {
	var lines [][]byte
	for next := l.nextUnwritten(); len(next) > 0; next = l.nextUnwritten() {
		if len(lines) == 0 {
			lines = encode(l.node, next)
		}
		select {
		case <-l.reopens: // logrotate may be about to compress the old file
			l.reopen()
		default:
		}
		var whole int
		err := l.call(stall.Patience, func() (err error) {
			whole, err = l.out.write(lines)
			return err
		})
		lines = lines[whole:]
		l.markWritten(whole)
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) take(endWindow bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten = l.table.take(endWindow)
}

func (l *Log) nextUnwritten() []entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unwritten[:min(len(l.unwritten), encodeAhead)]
}

func (l *Log) markWritten(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n < len(l.unwritten) {
		l.unwritten = l.unwritten[n:]
	} else {
		l.unwritten = nil // or spill has taken them meanwhile
	}
}

// spill is the last resort for records that would end with the process. It returns how many there were.
func (l *Log) spill() int {
	l.mu.Lock()
	entries := slices.Concat(l.unwritten, l.table.take(true))
	l.unwritten = nil
	l.mu.Unlock()
	if len(entries) == 0 {
		return 0
	}
	var occurrences uint64
	for i := range entries {
		occurrences += entries[i].Count
	}
	// The sum comes first and routine records last, since the operational log may have no room for all.
	entries = slices.Concat(
		slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Event.Routine() }),
		slices.DeleteFunc(entries, func(e entry) bool { return !e.Event.Routine() }),
	)
	l.logger.Error().Int("records", len(entries)).Uint64("count", occurrences).Msg("audit records were not written, and follow here")
	for some := range slices.Chunk(entries, encodeAhead) {
		for _, line := range encode(l.node, some) {
			l.logger.Error().RawJSON("record", bytes.TrimSpace(line)).Msg("audit record not written")
		}
	}
	return len(entries)
}

func (l *Log) setFailure(err error) {
	l.mu.Lock()
	was := l.failure
	l.failure = err
	report := err != nil && (was == nil || time.Since(l.reported) >= reminderInterval)
	if report {
		l.reported = time.Now()
	}
	l.mu.Unlock()
	if report {
		l.logger.Error().Err(err).Msg("the audit log is failing; records are summed in memory until it recovers")
	} else if err == nil && was != nil {
		l.logger.Warn().Msg("the audit log has recovered")
	}
}
