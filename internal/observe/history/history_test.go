package history

import (
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

func violation(clientID string, count uint64) *audit.Record {
	return &audit.Record{
		Event: audit.Violation, Check: "subscribe.flags", From: audit.FromClient, ClientID: clientID, Count: count,
		Remote: netip.MustParseAddrPort("192.0.2.1:4000"), Evidence: []byte{0x80, 6},
	}
}

func TestNewIDsCannotPushTheWorstOffenderOut(t *testing.T) {
	t.Parallel()
	h := New()
	h.Record(violation("worst", 50), h.started)
	for i := range 3 * maxOffenders {
		h.Record(violation(fmt.Sprint(i, strings.Repeat("x", 1000)), 1), h.started.Add(time.Second))
	}
	report := h.Report(h.started.Add(time.Minute))
	if got := report.Offenders; len(got) != offendersShown || got[0].ClientID != "worst" || got[0].Count != 50 || len(got[1].ClientID) > maxNameBytes+len("…") {
		t.Errorf("offenders: %+v", got)
	}
	if len(h.offenders) > maxOffenders || len(report.Violations) != violationsShown {
		t.Errorf("%d offenders and %d violations are kept", len(h.offenders), len(report.Violations))
	}
}

func TestOffencesCountForAnHour(t *testing.T) {
	t.Parallel()
	h := New()
	h.Record(violation("d", 5), h.started)
	h.Record(violation("d", 2), h.started.Add(30*time.Minute))
	for _, step := range []struct {
		at   time.Duration
		want uint64
	}{{59 * time.Minute, 7}, {61 * time.Minute, 2}, {91 * time.Minute, 0}} {
		var got uint64
		for _, o := range h.Report(h.started.Add(step.at)).Offenders {
			got += o.Count
		}
		if got != step.want {
			t.Errorf("after %v the count is %d, want %d", step.at, got, step.want)
		}
	}
}

func TestABrokersFaultBlamesNoDevice(t *testing.T) {
	t.Parallel()
	h, record := New(), violation("d", 1)
	record.From = audit.FromBroker
	h.Record(record, h.started)
	h.Record(record, h.started)
	record.Evidence[0] = 0
	report := h.Report(h.started)
	if got := report.Violations; len(report.Offenders) != 0 || len(got) != 1 || got[0].Count != 2 || got[0].Evidence != "8006" {
		t.Errorf("got %+v and %+v", report.Offenders, got)
	}
}

func TestHistorySpansAnHour(t *testing.T) {
	t.Parallel()
	h := New()
	for i := range 1000 {
		h.AddSample(Sample{Time: h.started.Add(time.Duration(i) * SampleInterval)})
	}
	history := h.Report(h.started).Samples
	if last := history[len(history)-1].Time; last.Sub(history[0].Time) != time.Hour || last.Sub(h.started) != 999*SampleInterval {
		t.Errorf("the history runs from %v to %v", history[0].Time, last)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTenTimesTheOffendersKeepNoneOfTheirPacketsAlive(t *testing.T) {
	h, before := New(), liveHeap()
	for i := range 10 * maxOffenders {
		packet := fmt.Sprintf("%0200d", i) + strings.Repeat("x", 16<<10)
		record := violation(packet[:200], 1)
		record.Detail = packet[200:300]
		h.Record(record, h.started)
	}
	// The packets of those that it keeps would take over 16 MiB.
	if grown := (liveHeap() - before) >> 10; grown > 4096 {
		t.Errorf("the history keeps %d KiB", grown)
	}
	runtime.KeepAlive(h)
}
