package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(logging.Escaping(out))
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteTable writes the report for a person, with at most top devices in each list; 0 means all.
func (r *Report) WriteTable(out io.Writer, top int) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if r.Count == 0 {
		fmt.Fprintln(w, "No records.")
		return w.Flush()
	}
	fmt.Fprintf(w, "%s from %s to %s.\n\n", counted(r.Count, "record", "records"), stamp(r.First), stamp(r.Last))
	fmt.Fprintln(w, "FINDING\tEVENT\tFROM\tACTION\tIF ENFORCED\tDEVICES\tCOUNT\tFIRST\tLAST")
	for _, f := range r.Findings {
		fmt.Fprintf(w, "%s\t%d\t%s\n", logging.Cells(f.name(), string(f.Event), f.From, f.Action, f.WouldBe), len(f.Devices), f.cells())
	}
	for _, f := range r.Findings {
		fmt.Fprintf(w, "\n%s\n  DEVICE\tUSER\tLAST ADDRESS\tCOUNT\tFIRST\tLAST\n", f.heading())
		writeTop(w, f.Devices, top, func(d *Device) string {
			address := "-"
			if d.LastAddress.IsValid() {
				address = d.LastAddress.String()
			}
			return d.Who.cells() + "\t" + address + "\t" + d.Tally.cells()
		})
	}
	r.writeCutOff(w, top)
	return w.Flush()
}

func (r *Report) writeCutOff(w io.Writer, top int) {
	if len(r.CutOff) == 0 {
		if slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.WouldBe != "" }) {
			fmt.Fprintln(w, "\nEnforcing would cut off no one.")
		}
		return
	}
	fmt.Fprintf(w, "\nEnforcing would cut off %d:\n  DEVICE\tUSER\tCOUNT\tFIRST\tLAST\tFOR\n", len(r.CutOff))
	writeTop(w, r.CutOff, top, func(c *CutOff) string {
		return c.Who.cells() + "\t" + c.Tally.cells() + "\t" + logging.Printable(strings.Join(c.Reasons, ", "))
	})
}

func writeTop[T any](w io.Writer, items []T, top int, row func(T) string) {
	for i, item := range items {
		if top > 0 && i == top {
			fmt.Fprintf(w, "  and %d more (--top=0 lists all)\n", len(items)-top)
			return
		}
		fmt.Fprintf(w, "  %s\n", row(item))
	}
}

func (f *Finding) heading() string {
	text := f.name()
	if len(f.Specs) > 0 {
		text += " (" + strings.Join(f.Specs, ", ") + ")"
	}
	if f.Action != "" {
		text += ": " + f.Action
	}
	if f.WouldBe != "" {
		text += ", " + f.WouldBe + " if enforced"
	}
	return logging.Printable(text)
}

// cells returns the columns DEVICE and USER.
func (w Who) cells() string {
	device := logging.Cells(w.ClientID)
	switch {
	case w.Upstream != "":
		device = "(clients of upstream " + logging.Cells(w.Upstream) + ")"
	case w.ClientID == "" && w.Address.IsValid():
		device = "(at " + w.Address.String() + ")"
	case w.ClientID == "":
		device = "(not named)"
	}
	return device + "\t" + logging.Cells(w.Username)
}

func (t Tally) cells() string {
	return fmt.Sprintf("%d\t%s\t%s", t.Count, stamp(t.First), stamp(t.Last))
}

func stamp(t time.Time) string { return t.Format(time.RFC3339) }

func counted(n uint64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
