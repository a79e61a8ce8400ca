package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

// flood is more than the kernel's buffers take.
var flood = strings.Repeat("0123456789abcde", 1<<17)

// lines consumes whole lines, and passes them on.
func lines(to chan<- string) func(*Conn, []byte) int {
	return func(_ *Conn, data []byte) int {
		n := bytes.LastIndexByte(data, '\n') + 1
		for line := range strings.Lines(string(data[:n])) {
			to <- line
		}
		return n
	}
}

func TestPendingBytesComeFirstAndLeftoversAreOfferedAgain(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		got := make(chan string, 3)
		c, _, far := r.attach("one\ntw", lines(got))
		long := flood[:300_000] + "\n"
		c.Resume()
		r.send(far, "o\n"+long)
		for _, want := range []string{"one\n", "two\n", long} {
			if line := await(r.T, got); line != want {
				r.Fatalf("got %.20q, want %.20q", line, want)
			}
		}
	})
}

func TestWhatTLSReadAheadIsNotStranded(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		near, far := r.pair()
		r.send(far, "ab")
		r.send(far, "c")
		r.expect(near, "a")
		r.driver.Attach(near, nil, newSpy(echo)).Resume()
		r.expect(far, "bc")
	})
}

func TestPauseHoldsBackBytesAndTheEndBehindThem(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		got := make(chan byte, 3)
		c, h, far := r.attach("", func(c *Conn, data []byte) int {
			c.Pause()
			got <- data[0]
			return 1
		})
		r.send(far, "abc")
		must(r.T, far.Close())
		for _, want := range []byte("abc") {
			if len(got) > 0 || len(h.closed) > 0 {
				r.Fatal("the handler was called while paused")
			}
			c.Resume()
			if b := await(r.T, got); b != want {
				r.Fatalf("got %c, want %c", b, want)
			}
		}
		c.Resume()
		if await(r.T, h.closed) == nil {
			r.Fatal("closed by the peer without a cause")
		}
	})
}

func TestBacklogIsSentInOrderAndThenDrained(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		c, h, far := r.attach("", echo)
		if c.Write([]byte(flood)) == 0 {
			r.Fatal("no backlog reported")
		}
		c.Write([]byte("end"))
		r.expect(far, flood+"end")
		await(r.T, h.drained)
	})
}

func TestCloseFlushesHalfClosesAndDrains(t *testing.T) {
	eachKind(t, Options{Linger: time.Hour}, func(r rig) {
		c, h, far := r.attach("", func(*Conn, []byte) int { r.Error("Received after Close"); return 0 })
		c.Write([]byte(flood))
		c.Close()
		c.Write([]byte("late"))
		r.expect(far, flood)
		if n, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			r.Fatalf("read %d bytes, %v; want EOF", n, err)
		}
		r.send(far, flood) // fails on a reset, and blocks if nobody drains
		must(r.T, far.Close())
		must(r.T, await(r.T, h.closed))
	})
}

func TestCloseDoesNotWaitForEver(t *testing.T) {
	eachKind(t, Options{Linger: 10 * time.Millisecond}, func(r rig) {
		c, h, _ := r.attach("", echo)
		c.Close()
		must(r.T, await(r.T, h.closed))
	})
}

func TestAPeerThatStopsReadingIsClosed(t *testing.T) {
	eachKind(t, Options{WriteLimit: 50 * time.Millisecond}, func(r rig) {
		c, h, _ := r.attach("", echo)
		c.Write([]byte(flood))
		if cause := await(r.T, h.closed); !errors.Is(cause, ErrWriteBlocked) {
			r.Fatalf("cause %v", cause)
		}
	})
}

func TestLastWordsAreHeardAfterAWriteFails(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		got := make(chan string, 1)
		c, h, far := r.attach("", lines(got))
		r.send(far, "goodbye\n")
		must(r.T, far.Close())
		if c.Write([]byte(flood)) > 0 {
			await(r.T, h.drained)
		}
		c.Resume()
		if line := await(r.T, got); line != "goodbye\n" {
			r.Fatalf("got %q", line)
		}
	})
}

func TestAPanicEndsOneConnection(t *testing.T) {
	eachKind(t, Options{Linger: time.Millisecond}, func(r rig) {
		bad, h, _ := r.attach("x", func(*Conn, []byte) int { panic("boom") })
		good, _, far := r.attach("", echo)
		good.Resume()
		bad.Resume()
		if cause, ok := errors.AsType[*PanicError](await(r.T, h.closed)); !ok || cause.Value != "boom" {
			r.Fatalf("cause %v", cause)
		}
		r.send(far, "alive")
		r.expect(far, "alive")
	})
}

func TestStopIsBoundedAndTurnsLatecomersAway(t *testing.T) {
	eachKind(t, Options{Linger: time.Hour}, func(r rig) {
		_, early, _ := r.attach("", echo)
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Millisecond)
		defer cancel()
		r.driver.Stop(ctx)
		if len(early.closed) == 0 {
			r.Fatal("Stop returned before Closed")
		}
		_, late, _ := r.attach("", echo)
		for _, h := range []*spy{early, late} {
			if cause := await(r.T, h.closed); !errors.Is(cause, ErrStopped) {
				r.Fatalf("cause %v", cause)
			}
		}
	})
}

func TestAlarmRingsAtTheEarliestTimeSet(t *testing.T) {
	t.Parallel()
	rang := make(chan struct{}, 1)
	alarm := Alarm{Ring: func() { rang <- struct{}{} }}
	alarm.Set(Now().Add(time.Hour))
	alarm.Set(Now().Add(time.Millisecond))
	alarm.Set(Now().Add(time.Hour))
	await(t, rang)
}

// A throttled client's handler takes one packet a turn. Reading on at each turn would let a fast
// sender fill the memory.
func TestResumeReadsNoMoreUntilTheHandlerWantsMore(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		offered := make(chan int, 1)
		c, _, far := r.attach("", func(c *Conn, data []byte) int {
			c.Pause()
			offered <- len(data)
			return 1
		})
		go func() { _, _ = io.WriteString(far, flood) }()
		for turn := range 200 {
			c.Resume()
			if size := await(r.T, offered); size > 2*maxRead {
				r.Fatalf("holds %d bytes at turn %d", size, turn)
			}
		}
	})
}
