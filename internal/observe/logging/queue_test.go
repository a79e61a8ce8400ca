package logging

import (
	"encoding/json"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/stall"
)

// tally is an output that counts the lines it gets, and those that it is told it has missed.
type tally struct {
	pause       time.Duration
	broken      atomic.Bool
	got, missed atomic.Uint64
}

func (o *tally) Write(line []byte) (int, error) {
	time.Sleep(o.pause)
	var notice struct{ Lines uint64 }
	if o.broken.Load() || json.Unmarshal(line, &notice) != nil {
		return 0, io.ErrClosedPipe
	}
	if o.missed.Add(notice.Lines); notice.Lines == 0 {
		o.got.Add(1)
	}
	return len(line), nil
}

func TestStopDoesNotWaitForAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		defer reader.Close()
		log, stop := New(pipe, Options{})
		log.Info().Send()
		time.Sleep(2 * stall.Patience)
		before := time.Now() // the bubble's clock moves only if something waits for it
		if stop(); !time.Now().Equal(before) {
			t.Errorf("the stop waited %v", time.Since(before))
		}
	})
}

func TestStopGivesASlowReaderEachLineOrTheirNumber(t *testing.T) {
	for lines, wantAll := range map[uint64]bool{12: true, 1000: false} {
		synctest.Test(t, func(t *testing.T) {
			out := tally{pause: 700 * time.Millisecond}
			log, stop := New(&out, Options{})
			for range lines {
				log.Info().Send()
			}
			stop()
			if got, missed := out.got.Load(), out.missed.Load(); got+missed != lines || (missed == 0) != wantAll {
				t.Errorf("of %d lines the reader got %d, and was told of %d", lines, got, missed)
			}
		})
	}
}

func TestLongLinesAreBoundedInBytesAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, fit = 64 << 10, maxQueuedBytes / (64 << 10)
		out, before := tally{pause: time.Millisecond}, DroppedLines()
		log, stop := New(&out, Options{})
		for range 10 * fit {
			log.Info().Str("client_id", strings.Repeat("x", size)).Send()
		}
		stop()
		if got, missed := out.got.Load(), out.missed.Load(); got > fit+1 || got+missed != 10*fit || DroppedLines()-before != missed {
			t.Errorf("of %d lines the reader got %d and was told of %d; %d are counted", 10*fit, got, missed, DroppedLines()-before)
		}
	})
}

func TestAReaderThatNeverCatchesUpIsToldToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := tally{pause: 10 * time.Millisecond}
		log, stop := New(&out, Options{})
		defer stop()
		for range 2 * maxQueuedLines {
			log.Info().Send()
		}
		time.Sleep(2 * noticeInterval)
		if missed := out.missed.Load(); missed < maxQueuedLines-1 {
			t.Errorf("the reader was told of %d lines", missed)
		}
	})
}

func TestFailedWritesAreToldOnceTheOutputWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out tally
		out.broken.Store(true)
		log, stop := New(&out, Options{})
		for range 3 {
			log.Info().Send()
			synctest.Wait()
		}
		out.broken.Store(false)
		if stop(); out.missed.Load() != 3 {
			t.Errorf("the reader was told of %d of 3 lines", out.missed.Load())
		}
	})
}
