//go:build linux

package bench

import (
	"context"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestEveryOverloadRunsAndLosesNothingWhenTiny(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "prlimit")
	for _, r := range budgetRows() {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			var report strings.Builder
			o, side := tiny(t, &report), r.sides[0].name
			all, err := r.measure(t.Context(), &o)
			testbed.Must(t, err)
			printRow(&report, r, all)
			if all.median(side, ranToItsEnd) != 1 || all.median(side, bystandersLost) != 0 || len(r.judge(all)) != len(r.goals) {
				t.Errorf("the report is:\n%s", &report)
			}
			for _, f := range all.figures {
				what, want, counted := strings.Cut(string(f), ", of ")
				// A tiny run does not wait for what its clients have abandoned.
				if counted && !strings.HasSuffix(what, "closed") && !strings.HasPrefix(what, "clients") && strconv.Itoa(int(all.median(side, f))) != want {
					t.Errorf("%s: %v", f, all.median(side, f))
				}
			}
		})
	}
}

func TestAProcessOverTheCapIsKilledAndReported(t *testing.T) {
	t.Parallel()
	var report strings.Builder
	o := tiny(t, &report)
	r := budgetRow("capped", "", overload{load: func(t *trial) error {
		t.capMemory(t.proxy, mebibyte)
		return t.proxy.Wait()
	}})
	all, err := r.measure(t.Context(), &o)
	testbed.Must(t, err)
	if all.median(r.sides[0].name, ranToItsEnd) != 0 || !strings.Contains(report.String(), "passed 1 MiB, and was killed") {
		t.Errorf("the report is %q", &report)
	}
}

func TestAnInterruptEndsTheOverloads(t *testing.T) {
	t.Parallel()
	o := tiny(t, io.Discard)
	ctx, interrupt := context.WithCancel(t.Context())
	r := budgetRow("interrupted", "", overload{load: func(*trial) error {
		interrupt()
		return nil
	}})
	if _, err := r.measure(ctx, &o); err == nil {
		t.Error("the run went on")
	}
}

func TestBudgetsAreChosenTogetherOrAloneAndOnlyByName(t *testing.T) {
	t.Parallel()
	for names, want := range map[string]int{"": len(rows()), "budgets": len(budgetRows()), "budget-files": 1, "tls budget-audit": 2} {
		if got := len(chosen(strings.Fields(names))); got != want {
			t.Errorf("%q chooses %d rows, want %d", names, got, want)
		}
	}
}
