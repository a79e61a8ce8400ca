package metrics

import (
	"fmt"
	"maps"
	"testing"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

func TestBudgetsBecomeGauges(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		sources Sources
		want    scrape
	}{
		"none": {Sources{}, scrape{memoryWaiting.with(): 0}},
		"two": {
			Sources{
				Budgets:       func() []BudgetUse { return []BudgetUse{{BudgetFiles, 7, 9}, {BudgetDeadLetters, 5, 0}} },
				MemoryWaiting: func() int { return 3 },
			},
			scrape{
				budgetUsed.with("files"): 7, budgetLimit.with("files"): 9,
				budgetUsed.with("dead_letter_bytes"): 5, budgetLimit.with("dead_letter_bytes"): 0, memoryWaiting.with(): 3,
			},
		},
	} {
		got := scrape{}
		if (&collector{Sources: test.sources}).readBudgets(got); !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAShortEpisodeRaisesASeriesThatWasThereBefore(t *testing.T) {
	t.Parallel()
	for want, record := range map[series]audit.Record{
		refusals.with("budget.memory", "slow", ""):  {Event: audit.Denied, Rule: "budget.memory", Action: "slow"},
		refusals.with("budget.memory", "close", ""): {Event: audit.Denied, Rule: "budget.memory", Action: "close"},
		refusals.with("frame_timeout", "close", ""): {Event: audit.Denied, Rule: "frame_timeout", Action: "close"},
		refusals.with("budget.filters", "deny", ""): {Event: audit.Denied, Rule: "budget.filters", Action: "deny"},
		refusals.with("budget.logins", "close", ""): {Event: audit.Denied, Rule: "budget.logins", Action: "close"},
		sessionEvents.with("budget.files"):          {Event: audit.Session, Rule: "budget.files"},
		sessionEvents.with("budget.identity"):       {Event: audit.Session, Rule: "budget.identity"},
		dropped.with("budget.dead_letters"):         {Event: audit.Dropped, Rule: "budget.dead_letters"},
	} {
		events := NewEvents()
		_, present := events.snapshot()[want]
		for i := range maxSeries { // other causes must not push it into the overflow
			events.Record(&audit.Record{Event: record.Event, Rule: fmt.Sprint(i), Count: 1})
		}
		record.Count = 1
		events.Record(&record)
		if n := events.snapshot()[want]; !present || n != 1 {
			t.Errorf("%s, %s: there from the start: %t; counted: %d", record.Rule, record.Action, present, n)
		}
	}
}
