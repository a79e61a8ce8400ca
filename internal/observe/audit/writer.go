package audit

import (
	"bytes"
	"errors"
	"fmt"
	"time"
)

// run is the writing goroutine. A new kind of record is written at once, and its repeats
// when the window ends.
func (l *Log) run() {
	defer close(l.done)
	ticker := time.NewTicker(window)
	defer ticker.Stop()
	for {
		select {
		case <-l.wake:
			if len(l.unwritten) == 0 {
				_ = l.flush(false) // reported, and tried again at the next tick
			}
		case <-ticker.C:
			_ = l.flush(true) // likewise
		case r := <-l.requests:
			r.result <- l.serve(r)
			if r.close {
				return
			}
		}
	}
}

func (l *Log) serve(r request) error {
	if r.reopen {
		if err := l.out.reopen(); err != nil {
			return fmt.Errorf("cannot reopen the audit log: %w", err)
		}
	}
	err := l.flush(true)
	if r.close {
		l.spill(append(l.unwritten, l.take(true)...))
		err = errors.Join(err, l.out.close())
	}
	return err
}

// flush writes the new records, and at the end of a window the sums too. While earlier
// lines are unwritten it takes no more, so that the table goes on summing.
func (l *Log) flush(endWindow bool) error {
	watchdog := time.AfterFunc(stallTimeout, func() { l.setFailure(errStalled) })
	err := l.writeUnwritten()
	if err == nil {
		l.unwritten = l.take(endWindow)
		err = l.writeUnwritten()
	}
	if err == nil && endWindow {
		err = l.out.sync()
	}
	watchdog.Stop()
	if err != nil {
		err = fmt.Errorf("cannot write the audit log: %w", err)
	}
	l.setFailure(err)
	return err
}

func (l *Log) writeUnwritten() error {
	for len(l.unwritten) > 0 {
		n, err := l.out.write(l.unwritten)
		l.unwritten = l.unwritten[n:]
		if err != nil {
			return err
		}
	}
	l.unwritten = nil
	return nil
}

func (l *Log) take(endWindow bool) [][]byte {
	l.mu.Lock()
	entries := l.table.take(endWindow)
	l.mu.Unlock()
	return encode(entries)
}

// spill is the last resort for records that would end with the process.
func (l *Log) spill(lines [][]byte) {
	for _, line := range lines {
		l.logger.Error().RawJSON("record", bytes.TrimSpace(line)).Msg("audit record not written")
	}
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
