// Package bench measures mqttwall beside other proxies and brokers, on loopback.
// It needs Linux. A run that cannot account for every message fails, unless it is an overload.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// Options say what to measure.
type Options struct {
	Binary   string   // mqttwall
	Dir      string   // takes the stores and logs; a failed run's are left there
	Rows     []string // none means all but the budgets
	Without  []string // programs whose sides are left out
	Repeats  int      // runs of each side; 0 leaves it to the row
	Duration time.Duration
	// Quiet is how long connections stay idle before memory is read.
	Quiet time.Duration
	// Shrink divides every count and rate.
	Shrink int
	// Broker, if set, is the command that takes mosquitto's place in the shared link's rows. It holds
	// PortMark. BrokerProfile is the upstream's profile for it.
	Broker        []string
	BrokerProfile string
	// PerfDir and PprofDir, if set, take profiles of mqttwall's last run in each row.
	PerfDir, PprofDir string

	Report, Progress io.Writer
}

// row is one comparison: its sides do the same work, or the same at another size.
type row struct {
	name, title string
	repeats     int
	sides       []side
	goals       []goal
}

type side struct {
	name          string
	proxy, broker program // proxy is empty if clients dial the broker
	work          func(*trial) error
}

// RowNames lists what Options.Rows may hold.
func RowNames() []string {
	var names []string
	for _, r := range slices.Concat(rows(), budgetRows()) {
		names = append(names, r.name)
	}
	return append(names, allBudgets)
}

// chosen returns the rows of these names.
func chosen(names []string) []row {
	if len(names) == 0 {
		return rows()
	}
	unnamed := func(r row) bool { return !slices.Contains(names, r.name) }
	budgets := budgetRows()
	if !slices.Contains(names, allBudgets) {
		budgets = slices.DeleteFunc(budgets, unnamed)
	}
	return append(slices.DeleteFunc(rows(), unnamed), budgets...)
}

// Run measures the rows, and prints each as it ends. A missed goal is no error.
func Run(ctx context.Context, o Options) error {
	for _, name := range o.Rows {
		if !slices.Contains(RowNames(), name) {
			return fmt.Errorf("there is no row %q; the rows are %s", name, strings.Join(RowNames(), ", "))
		}
	}
	if err := prepareSystem(uint64(openFiles / o.Shrink)); err != nil {
		return err
	}
	var verdicts []verdict
	for _, r := range chosen(o.Rows) {
		r.sides = slices.DeleteFunc(r.sides, func(s side) bool {
			return slices.Contains(o.Without, string(s.proxy)) || slices.Contains(o.Without, string(s.broker))
		})
		if len(r.sides) == 0 {
			continue
		}
		results, err := r.measure(ctx, &o)
		if err != nil {
			return err
		}
		printRow(o.Report, r, results)
		verdicts = append(verdicts, r.judge(results)...)
	}
	printVerdicts(o.Report, verdicts)
	return nil
}

// measure lets the sides take turns, so that a drift of the machine hits all alike.
func (r row) measure(ctx context.Context, o *Options) (*results, error) {
	all := &results{}
	repeats := cmp.Or(o.Repeats, r.repeats)
	for round := range repeats {
		for turn := range r.sides {
			s := r.sides[(round+turn)%len(r.sides)]
			fmt.Fprintf(o.Progress, "%s %d/%d: %s\n", r.name, round+1, repeats, s.name)
			record := func(f figure, value float64) { all.add(s.name, f, value) }
			if err := runTrial(ctx, o, r.name, s, record); err != nil {
				return nil, fmt.Errorf("%s, %s: %w", r.name, s.name, err)
			}
		}
	}
	return all, nil
}
