package history

import (
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/letters"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session/notice"
)

func TestEachDroppedMessageCountsOnceAndForAnHour(t *testing.T) {
	t.Parallel()
	h := New()
	later := h.started.Add(30 * time.Minute)
	h.Record(&audit.Record{Event: audit.Dropped, Rule: notice.Overflow.Name, Count: 4}, h.started)
	for _, r := range []audit.Record{
		{Event: audit.Expired, Rule: notice.MaxAge.Name, Count: 2},
		{Event: audit.DeadLetter, Rule: notice.BrokerRefused.Name, Count: 1},
		{Event: audit.Expired, Rule: notice.SessionExpiry.Name, Count: 100},
		{Event: audit.Dropped, Rule: notice.DeadLetterLimit.Name, Count: 100},
		{Event: audit.Dropped, Rule: letters.Rule, Count: 100},
		{Event: audit.Denied, Count: 100},
	} {
		h.Record(&r, later)
	}
	for i, want := range []Dropped{{7, later.UTC()}, {3, later.UTC()}, {}} {
		if got := h.Report(later.Add(time.Duration(i) * 31 * time.Minute)).Dropped; got != want {
			t.Errorf("step %d: got %+v, want %+v", i, got, want)
		}
	}
}
