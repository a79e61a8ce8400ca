package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// table prints a list for a person.
type table[T any] struct {
	header string // the columns' names, separated by commas
	empty  string
	row    func(T) []string
}

func (t table[T]) print(items []T) error {
	if len(items) == 0 {
		return say("%s", t.empty)
	}
	w := newColumns()
	fmt.Fprintln(w, strings.ReplaceAll(t.header, ",", "\t"))
	for _, item := range items {
		fmt.Fprintln(w, logging.Cells(t.row(item)...))
	}
	return w.Flush()
}

func newColumns() *tabwriter.Writer { return tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0) }

func say(format string, args ...any) error {
	_, err := fmt.Printf(format+"\n", args...)
	return err
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(logging.Escaping(os.Stdout))
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
