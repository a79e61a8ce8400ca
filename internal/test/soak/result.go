package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// String sums the run up, with the first violations.
func (r Result) String() string {
	const shown = 20
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	total := 0
	for _, name := range slices.Sorted(maps.Keys(r.Faults)) {
		fmt.Fprintf(table, "%s\t%d\n", name, r.Faults[name])
		total += r.Faults[name]
	}
	if r.Writers > 0 {
		fmt.Fprintf(&text, "a session had a new writer %d times\n\n", r.Writers)
	}
	fmt.Fprintf(table, "faults in all\t%d\nthe broker died unasked\t%d\n\n", total, r.BrokerDeaths)
	fmt.Fprintln(table, "\tacknowledged\tdelivered\tallowed duplicates\tlost in a broker restart\tsent while no link was up")
	for i, t := range []Tally{r.Up, r.Down} {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\n", []string{"from devices", "to devices"}[i],
			t.Acknowledged, t.Delivered, t.Duplicates, t.LostByBroker, t.NoLink)
	}
	_ = table.Flush() // A Builder takes every write.
	fmt.Fprintf(&text, "\nviolations: %d\n", len(r.Violations))
	for _, violation := range r.Violations[:min(shown, len(r.Violations))] {
		fmt.Fprintln(&text, " ", violation)
	}
	return text.String()
}
