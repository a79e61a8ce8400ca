package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

var sample = Record{
	Event: Violation, Check: "subscribe.flags", Spec: "MQTT-3.8.1-1", Action: "log", WouldBe: "close", From: FromClient,
	ClientID: "pump-7", Username: "plant", Remote: netip.MustParseAddrPort("192.0.2.7:50123"), Listener: "edge",
	Upstream: "main", Version: "3.1.1", Packet: "SUBSCRIBE", Evidence: []byte{0x80, 0x06}, Detail: "The flags are 0.",
}

// disk is an output that can be made to run out of room.
type disk struct {
	mu      sync.Mutex
	data    bytes.Buffer
	limited bool
	room    int
}

var errFull = errors.New("no space left on device")

func (d *disk) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.limited && len(p) > d.room {
		n, _ := d.data.Write(p[:d.room])
		d.room = 0
		return n, errFull
	}
	d.room -= len(p)
	return d.data.Write(p)
}

func (d *disk) limit(limited bool, room int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.limited, d.room = limited, room
}

func (d *disk) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.data.String()
}

func open(t testing.TB, o Options) *Log {
	t.Helper()
	l, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns the whole lines of a log, and the sum of their counts.
func read(text string) (lines []Line, total uint64) {
	for raw := range strings.Lines(text) {
		var line Line
		decoder := json.NewDecoder(strings.NewReader(raw))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&line) == nil {
			lines, total = append(lines, line), total+line.Count
		}
	}
	return lines, total
}

func from(clientID string) Record {
	r := sample
	r.ClientID = clientID
	return r
}

func TestFirstRecordIsWrittenAtOnceAndRepeatsAsOneSum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out disk
		l := open(t, Options{Output: &out})
		l.Write(sample)
		synctest.Wait()
		const fields = `"event":"violation","check":"subscribe.flags","spec":"MQTT-3.8.1-1","action":"log","would_be":"close",` +
			`"from":"client","client_id":"pump-7","username":"plant","remote":"192.0.2.7:50123","listener":"edge",` +
			`"upstream":"main","version":"3.1.1","packet":"SUBSCRIBE","offset":0,"evidence":"8006","detail":"The flags are 0."`
		want := `{"time":"2000-01-01T00:00:00.000Z",` + fields + `,"count":1}` + "\n"
		if out.String() != want {
			t.Fatalf("got  %swant %s", &out, want)
		}
		for i := range 500 {
			time.Sleep(time.Millisecond)
			repeat := sample
			repeat.Remote, repeat.Count = netip.AddrPortFrom(sample.Remote.Addr(), uint16(i)), 2
			l.Write(repeat)
		}
		time.Sleep(window)
		want += `{"time":"2000-01-01T00:00:00.001Z",` + fields + `,"count":1000,"last_time":"2000-01-01T00:00:00.500Z"}` + "\n"
		if out.String() != want {
			t.Fatalf("got  %swant %s", &out, want)
		}
	})
}

func TestConcurrentFloodLosesNoCount(t *testing.T) {
	var out disk
	l := open(t, Options{Output: &out})
	var mu sync.Mutex
	var observed uint64
	l.Observe(func(r Record) {
		mu.Lock()
		defer mu.Unlock()
		observed += r.Count
	})
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 2000 {
				l.Write(from(fmt.Sprint(w, i%50)))
			}
		})
	}
	writers.Wait()
	must(t, l.Close())
	if _, total := read(out.String()); total != 16000 || observed != 16000 {
		t.Errorf("the log counts %d and the observer %d, want 16000", total, observed)
	}
}

func TestTableFoldsWhatDoesNotFitAndKeepsCounts(t *testing.T) {
	var tab table
	const records = 20000
	for i := range records {
		r := from(fmt.Sprint("c", i))
		r.Remote = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 1)
		r.Rule, r.Count = fmt.Sprint(i), 1
		tab.add(r, time.Time{})
	}
	tab.add(Record{Event: Admin, Detail: "kicked", Count: 1}, time.Time{})
	perFold, total := map[fold]int{}, uint64(0)
	entries := tab.take(true)
	for _, e := range entries {
		perFold[e.fold]++
		total += e.Count
		if (e.ClientID == "") != (e.fold >= foldClient) && e.Event != Admin {
			t.Fatalf("fold %d has the client id %q", e.fold, e.ClientID)
		}
	}
	if got, want := fmt.Sprint(perFold), "map[0:2001 1:10000 2:1000 3:1000 4:1]"; got != want || total != records+1 {
		t.Errorf("entries %s with %d records, want %s with %d", got, total, want, records+1)
	}
	if last := entries[len(entries)-1]; last.Detail != "kicked" {
		t.Errorf("the flood blurred an operator's action: %+v", last)
	}
}

func TestOneClientCannotCrowdOutAnother(t *testing.T) {
	var tab table
	for i := range 5000 {
		r := from("noisy")
		r.Topic, r.Count = fmt.Sprint(i), 1
		tab.add(r, time.Time{})
	}
	tab.add(Record{Event: Violation, ClientID: "quiet", Topic: "t", Count: 1}, time.Time{})
	entries := tab.take(true)
	if len(entries) != maxVariants+2 {
		t.Fatalf("%d entries, want %d", len(entries), maxVariants+2)
	}
	if sum := entries[maxVariants]; sum.ClientID != "noisy" || sum.Count != 5000-maxVariants || sum.Topic != "" {
		t.Errorf("the sum is %+v", sum)
	}
	if quiet := entries[maxVariants+1]; quiet.Topic != "t" {
		t.Errorf("the other client's record is %+v", quiet)
	}
}

func TestClientTextIsBoundedAndStaysText(t *testing.T) {
	var out disk
	l := open(t, Options{Output: &out})
	const tricky = "a\"}\n{\x1b[2J\u009b\u202e\x7f\U000e0041é"
	evidence := []byte{1, 2}
	l.Write(Record{Event: Denied, ClientID: tricky, Username: "bad\xff", Topic: strings.Repeat("€", 30000), Evidence: evidence})
	evidence[0] = 9
	must(t, l.Close())
	lines, _ := read(out.String())
	if len(lines) != 1 || strings.ContainsAny(out.String(), "\x1b\u009b\u202e\x7f\U000e0041") {
		t.Fatalf("the log is %q", &out)
	}
	got := lines[0]
	if got.ClientID != tricky || got.Topic != strings.Repeat("€", 85)+"…" || got.Evidence != "0102" {
		t.Errorf("read back %+v", got)
	}
	if !Verbatim(got.ClientID) || Verbatim(got.Topic) || Verbatim(got.Username) {
		t.Errorf("only the client id is verbatim in %+v", got)
	}
}

func TestFailureAtAnyByteIsReportedAndRecoveredFrom(t *testing.T) {
	length := len(encode("", []entry{{Record: from("0")}})[0])
	for room := range length + 2 {
		synctest.Test(t, func(t *testing.T) {
			var out, operational disk
			out.limit(true, room)
			l := open(t, Options{Output: &out, Logger: zerolog.New(&operational)})
			for i := range 9 {
				l.Write(from(fmt.Sprint(i % 3)))
				time.Sleep(window / 3)
			}
			if !errors.Is(l.Err(), errFull) || strings.Count(operational.String(), "is failing") != 1 {
				t.Fatalf("room %d: Err is %v, and the operational log %q", room, l.Err(), &operational)
			}
			out.limit(false, 0)
			time.Sleep(2 * window)
			if _, total := read(out.String()); total != 9 || l.Err() != nil || !strings.Contains(operational.String(), "recovered") {
				t.Fatalf("room %d: %d of 9 records, Err %v, operational log %q", room, total, l.Err(), &operational)
			}
		})
	}
}

func TestStalledOutputStallsNoCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		l := open(t, Options{Output: pipe})
		for range 100 {
			l.Write(sample)
			time.Sleep(window)
		}
		if !errors.Is(l.Err(), errStalled) || !errors.Is(l.Flush(), errStalled) {
			t.Errorf("Err is %v", l.Err())
		}
		// Close gives up on a write that has stalled, so it must come after the reader.
		time.AfterFunc(window, func() { pipe.CloseWithError(l.Close()) })
		text, err := io.ReadAll(reader)
		if _, total := read(string(text)); total != 100 || err != nil {
			t.Errorf("%d of 100 records, error %v", total, err)
		}
	})
}

func TestCloseHandsUnwritableRecordsToTheOperationalLog(t *testing.T) {
	var out, operational disk
	out.limit(true, 0)
	l := open(t, Options{Output: &out, Logger: zerolog.New(&operational)})
	l.Write(sample)
	if err := l.Close(); !errors.Is(err, errFull) || !strings.Contains(operational.String(), `"client_id":"pump-7"`) {
		t.Errorf("Close gave %v, and the operational log has %q", err, &operational)
	}
}

func TestRepeatAllocatesNothing(t *testing.T) {
	var tab table
	r := sample
	r.bound()
	if n := testing.AllocsPerRun(100, func() { tab.add(r, time.Time{}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkFlood(b *testing.B) {
	l := open(b, Options{Output: io.Discard})
	b.ReportAllocs()
	for b.Loop() {
		l.Write(sample)
	}
}

func TestCertificatesSetRecordsApartUntilTheClientIsFolded(t *testing.T) {
	var tab table
	for _, fingerprint := range []string{"aa", "bb", "aa"} {
		tab.add(Record{Event: Denied, ClientID: "claimed", CertSubject: "CN=d", CertFingerprint: fingerprint, Count: 1}, time.Time{})
	}
	entries := tab.take(true)
	if len(entries) != 2 || entries[0].Count != 2 || entries[1].CertFingerprint != "bb" {
		t.Fatalf("got %+v", entries)
	}
	if r := entries[0].Record; folded(r, foldDetail).CertSubject == "" || folded(r, foldClient).CertFingerprint != "" {
		t.Error("the certificate is not given up together with the client id")
	}
}
