package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/stall"
)

// slowDisk takes its time over each write.
type slowDisk struct {
	disk
	pause time.Duration
}

func (d *slowDisk) Write(p []byte) (int, error) {
	time.Sleep(d.pause)
	return d.disk.Write(p)
}

// spilled returns how many occurrences an operational log says were not written, and how many it has.
func spilled(t *testing.T, operational string) (said, kept uint64) {
	t.Helper()
	for raw := range strings.Lines(operational) {
		var line struct {
			Count  uint64
			Record Line
		}
		must(t, json.Unmarshal([]byte(raw), &line))
		said, kept = said+line.Count, kept+line.Record.Count
	}
	return said, kept
}

func writeDistinct(l *Log, n int) {
	for i := range n {
		l.Write(from(fmt.Sprint(i)))
	}
}

func TestNeitherReopenNorCloseWaitsForAStalledOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		defer reader.Close()
		var operational disk
		l := open(t, Options{Output: pipe, Logger: zerolog.New(&operational)})
		writeDistinct(l, 100)
		time.Sleep(2 * stall.Patience)
		writeDistinct(l, 100)

		before := time.Now() // the bubble's clock moves only if something waits for it
		l.Reopen()
		l.Reopen()
		if err := l.Close(); !errors.Is(err, errStalled) || !time.Now().Equal(before) {
			t.Errorf("Close gave %v after %v", err, time.Since(before))
		}
		if said, kept := spilled(t, operational.String()); said != 200 || kept != 200 {
			t.Errorf("of 200 records, the operational log names %d and has %d", said, kept)
		}
	})
}

func TestCloseGivesASlowReaderEveryRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := slowDisk{pause: stall.Patience / 2}
		l := open(t, Options{Output: &out})
		writeDistinct(l, 150)
		must(t, l.Close())
		if _, total := read(out.String()); total != 150 {
			t.Errorf("%d of 150 records", total)
		}
	})
}

func TestCloseAccountsForWhatATricklingReaderLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := slowDisk{pause: 700 * time.Millisecond}
		var operational disk
		l := open(t, Options{Output: &out, Logger: zerolog.New(&operational)})
		writeDistinct(l, 1000)
		err := l.Close()
		_, written := read(out.String())
		if said, kept := spilled(t, operational.String()); err == nil || written == 0 || said != kept || written+kept != 1000 {
			t.Errorf("Close gave %v; of 1000 records %d are written, %d named and %d kept", err, written, said, kept)
		}
		<-l.done
	})
}

func TestAReaderThatIsBehindButReadsIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := slowDisk{pause: stall.Patience / 2}
		l := open(t, Options{Output: &out})
		writeDistinct(l, 1000)
		for total := uint64(0); total < 1000; _, total = read(out.String()) {
			time.Sleep(window)
			must(t, l.Err())
		}
	})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTheLongestTextsAtTenTimesTheCapacityFitInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		defer reader.Close()
		l := open(t, Options{Output: pipe})
		l.Write(sample)
		synctest.Wait()
		before := liveHeap()
		text := strings.Repeat("\x01", 65535) // a line has six bytes for each
		flood := func() {
			for i := range 10 * capacity[foldDetail] {
				l.Write(Record{
					Event: Denied, ClientID: text, Username: text, Topic: text, Detail: text, Evidence: make([]byte, maxEvidence),
					Remote: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 1),
				})
			}
		}
		// The writer takes one full table and stalls again, and then a second table fills.
		flood()
		_, err := reader.Read(make([]byte, maxWrite))
		must(t, err)
		synctest.Wait()
		flood()
		if grown := (liveHeap() - before) >> 20; grown > 40 {
			t.Errorf("the log keeps %d MiB", grown)
		} else {
			t.Logf("the log keeps %d MiB", grown)
		}
	})
}
