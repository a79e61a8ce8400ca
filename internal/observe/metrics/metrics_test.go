package metrics

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var update = flag.Bool("update", false, "rewrite the table in docs/reference/metrics.md")

const (
	alertsFile = "../../../packaging/alerts.yml"
	docsFile   = "../../../docs/reference/metrics.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(text)
}

func TestDocsListTheCatalogue(t *testing.T) {
	const header = "| Name | Type | Labels | Meaning |\n|---|---|---|---|\n"
	page := read(t, docsFile)
	want, _, _ := strings.Cut(page, header)
	want += header
	for _, f := range catalogue {
		want += fmt.Sprintf("| `%s` | %s | %s | %s |\n", f.Name, f.Type, strings.Join(f.Labels, ", "), f.Help)
	}
	if *update {
		testbed.Must(t, os.WriteFile(docsFile, []byte(want), 0o600))
	} else if page != want {
		t.Error("docs/reference/metrics.md is stale; run go test ./internal/observe/metrics -update")
	}
}

func TestAlertsAndDocsNameRealMetrics(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../../../docs/*/*.md")
	testbed.Must(t, err)
	// The tables of the shared store have the same prefix.
	schema, err := filepath.Glob("../../store/postgres/*.*")
	testbed.Must(t, err)
	var tables string
	for _, file := range schema {
		tables += read(t, file)
	}
	selector, label := regexp.MustCompile(`\b(mqttwall_[a-z_]*[a-z])\b(\{.*?\})?`), regexp.MustCompile(`(\w+)[=!]~?"`)
	for _, file := range append(pages, alertsFile) {
		for _, use := range selector.FindAllStringSubmatch(read(t, file), -1) {
			i := slices.IndexFunc(catalogue, func(f *Family) bool {
				return use[1] == f.Name || f.Type == histogram && use[1] == f.Name+"_bucket"
			})
			if i < 0 {
				if file == alertsFile || !strings.Contains(tables, use[1]) {
					t.Errorf("%s names %s, which is no metric", file, use[1])
				}
				continue
			}
			for _, used := range label.FindAllStringSubmatch(use[2], -1) {
				if !slices.Contains(catalogue[i].Labels, used[1]) {
					t.Errorf("%s gives %s the label %s", file, use[1], used[1])
				}
			}
		}
	}
}

// valuesInAlerts returns what the alerts compare a label with.
func valuesInAlerts(t *testing.T, label string) (values []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(label+`[=!]~?"(.*?)"`).FindAllStringSubmatch(read(t, alertsFile), -1) {
		values = append(values, strings.Split(match[1], "|")...)
	}
	if len(values) == 0 {
		t.Fatalf("no alert uses the label %s", label)
	}
	return values
}

func TestEveryReasonForAPauseStartsAtZeroAndIsExplained(t *testing.T) {
	t.Parallel()
	var reasons []string
	for _, match := range regexp.MustCompile(`PausedFor\w+ += "(\w+)"`).FindAllStringSubmatch(read(t, "../../session/link/link.go"), -1) {
		if reasons = append(reasons, match[1]); !strings.Contains(read(t, docsFile), "| `"+match[1]+"` |") {
			t.Errorf("the docs lack the reason %s", match[1])
		}
	}
	if !slices.Equal(reasons, pauseReasons) {
		t.Errorf("links pause for %q, and the metric starts with %q", reasons, pauseReasons)
	}
	for _, reason := range valuesInAlerts(t, "reason") {
		if !slices.Contains(reasons, reason) {
			t.Errorf("no link pauses for %s", reason)
		}
	}
}

func TestCausesOfLossThatAlertExist(t *testing.T) {
	t.Parallel()
	for _, cause := range valuesInAlerts(t, `dropped_messages_total\{cause`) {
		// A node-wide budget is no session's cause.
		if !strings.HasPrefix(cause, "budget.") && !strings.Contains(read(t, "../../session/notice/causes.go"), fmt.Sprintf("Dropped, %q", cause)) {
			t.Errorf("no session drops a message for %s", cause)
		}
	}
}

func TestRecordsAreCounted(t *testing.T) {
	t.Parallel()
	for want, record := range map[series]audit.Record{
		violations.with("c", "client", "log", "close"): {Event: audit.Violation, Check: "c", From: "client", Action: "log", WouldBe: "close"},
		refusals.with("r", "deny", ""):                 {Event: audit.Denied, Rule: "r", Action: "deny"},
		handshakes.with("edge"):                        {Event: audit.Handshake, Listener: "edge"},
		dropped.with("message.max_age"):                {Event: audit.Expired, Rule: "message.max_age"},
		sessionEvents.with("session.expiry"):           {Event: audit.Expired, Rule: "session.expiry"},
		deadLetters.with("broker.refused"):             {Event: audit.DeadLetter, Rule: "broker.refused"},
	} {
		events := NewEvents()
		record.Count, record.ClientID = 3, "a stranger's"
		events.Record(&record)
		got := events.snapshot()
		maps.DeleteFunc(got, func(_ series, n uint64) bool { return n == 0 })
		if !maps.Equal(got, map[series]uint64{want: 3, auditEvents.with(string(record.Event)): 3}) {
			t.Errorf("%+v counted as %v", record, got)
		}
	}
}

func TestSeriesAreBoundedAndLoseNoCount(t *testing.T) {
	t.Parallel()
	events := NewEvents()
	for i := range 10 * maxSeries {
		events.Record(&audit.Record{Event: audit.Denied, Rule: fmt.Sprint("rule-", i), Count: 1})
	}
	var size, sum uint64
	for s, n := range events.snapshot() {
		if s.family == refusals {
			size, sum = size+1, sum+n
		}
	}
	if size != maxSeries+1 || sum != 10*maxSeries {
		t.Errorf("%d series sum to %d", size, sum)
	}
}
