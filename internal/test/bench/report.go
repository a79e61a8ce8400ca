package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// figure names something measured, with its unit.
type figure string

// results holds each run's value of each figure.
type results struct {
	figures []figure // in order of first appearance
	values  map[cell][]float64
}

type cell struct {
	side   string
	figure figure
}

func (r *results) add(side string, f figure, value float64) {
	if r.values == nil {
		r.values = map[cell][]float64{}
	}
	if !slices.Contains(r.figures, f) {
		r.figures = append(r.figures, f)
	}
	r.values[cell{side, f}] = append(r.values[cell{side, f}], value)
}

// median is NaN for what was not measured.
func (r *results) median(side string, f figure) float64 {
	values := slices.Sorted(slices.Values(r.values[cell{side, f}]))
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// goal bounds one side's median, or its ratio to that of another.
type goal struct {
	figure   figure
	of, over string
	// less, if set, is the side whose median is first taken off both.
	less string
	// At most one of these is set. With neither, the ratio is only shown.
	atMost, atLeast float64
}

type verdict struct{ row, what, value, bound, outcome string }

func (r row) judge(all *results) []verdict {
	var verdicts []verdict
	for _, g := range r.goals {
		if value := g.value(all); !math.IsNaN(value) {
			bound, outcome := g.judge(value)
			verdicts = append(verdicts, verdict{r.name, g.String(), number(value), bound, outcome})
		}
	}
	return verdicts
}

func (g goal) value(all *results) float64 {
	var base float64
	if g.less != "" {
		base = all.median(g.less, g.figure)
	}
	value := all.median(g.of, g.figure) - base
	if g.over == "" {
		return value
	}
	return value / (all.median(g.over, g.figure) - base)
}

func (g goal) judge(value float64) (bound, outcome string) {
	var met bool
	switch {
	case g.atMost != 0:
		bound, met = fmt.Sprint("at most ", g.atMost), value <= g.atMost
	case g.atLeast != 0:
		bound, met = fmt.Sprint("at least ", g.atLeast), value >= g.atLeast
	default:
		return "", ""
	}
	switch {
	case value < 0:
		return bound, "too noisy to tell"
	case met:
		return bound, "met"
	}
	return bound, "MISSED"
}

func (g goal) String() string {
	text := fmt.Sprintf("%s: %s", g.figure, g.of)
	if g.over != "" {
		text += " ÷ " + g.over
	}
	if g.less != "" {
		text += ", each less " + g.less
	}
	return text
}

func number(value float64) string {
	switch size := math.Abs(value); {
	case size >= 100:
		return humanize.Comma(int64(math.Round(value)))
	case size >= 10:
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}

func printRow(w io.Writer, r row, all *results) {
	table := [][]string{{"median (least to most)"}}
	for _, s := range r.sides {
		table[0] = append(table[0], s.name)
	}
	for _, f := range all.figures {
		line := []string{string(f)}
		for _, s := range r.sides {
			line = append(line, all.describe(s.name, f))
		}
		table = append(table, line)
	}
	printTable(w, r.name+": "+r.title, table)
}

func (r *results) describe(side string, f figure) string {
	switch values := r.values[cell{side, f}]; len(values) {
	case 0:
		return ""
	case 1:
		return number(values[0])
	default:
		return fmt.Sprintf("%s (%s to %s)", number(r.median(side, f)), number(slices.Min(values)), number(slices.Max(values)))
	}
}

func printVerdicts(w io.Writer, verdicts []verdict) {
	table := [][]string{{"row", "medians", "result", "goal", ""}}
	for _, v := range verdicts {
		table = append(table, []string{v.row, v.what, v.value, v.bound, v.outcome})
	}
	printTable(w, "Goals and ratios", table)
}

// printTable writes Markdown that is aligned for a terminal too.
func printTable(w io.Writer, title string, table [][]string) {
	widths := make([]int, len(table[0]))
	for _, line := range table {
		for i, text := range line {
			widths[i] = max(widths[i], len([]rune(text)), 1)
		}
	}
	var rule []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	fmt.Fprintf(w, "\n## %s\n\n", title)
	for _, line := range slices.Insert(table, 1, rule) {
		for i, text := range line {
			fmt.Fprintf(w, "| %-*s ", widths[i], text)
		}
		fmt.Fprintln(w, "|")
	}
}
