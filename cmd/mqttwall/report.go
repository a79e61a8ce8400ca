package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/tools/report"
)

type reportCmd struct {
	Files      []string `arg:"" name:"file" help:"Audit logs, plain or gzipped, in any order; - is standard input."`
	Since      string   `placeholder:"WHEN" help:"Leave out what is older than a duration (7d), a date (2030-01-31) or an RFC 3339 time."`
	Top        uint     `default:"20" help:"The most devices in each list of the table; 0 lists all."`
	JSON       bool     `xor:"format" help:"Print all findings as JSON."`
	Exceptions bool     `xor:"format" help:"Print the narrowest [[exception]] tables that keep the observed devices working once checks are enforced."`
	Closed     bool     `help:"With --exceptions, also cover devices that enforcing has already cut off."`
}

func (c *reportCmd) Run() error {
	if c.Closed && !c.Exceptions {
		return errors.New("--closed goes with --exceptions")
	}
	since, err := parseSince(c.Since, time.Now())
	if err != nil {
		return err
	}
	reader := report.Reader{Since: since}
	if err := readLogs(&reader, c.Files); err != nil {
		return err
	}
	if reader.FoundNoRecord() {
		return errors.New("found no audit record; give the file that [audit] path names, or the saved standard output of run")
	}
	result := reader.Report()
	for _, warning := range result.Warnings {
		fmt.Fprintln(os.Stderr, "mqttwall: warning:", warning)
	}
	switch {
	case c.JSON:
		return result.WriteJSON(os.Stdout)
	case c.Exceptions:
		return result.WriteExceptions(os.Stdout, c.Closed)
	}
	return result.WriteTable(os.Stdout, int(c.Top))
}

func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	var age config.Duration
	if age.UnmarshalText([]byte(text)) == nil {
		return now.Add(-age.Std()), nil
	}
	if since, ok := config.ParseDate(text); ok {
		return since, nil
	}
	return time.Time{}, fmt.Errorf("--since %q is not a duration such as 7d, a date such as 2030-01-31, or an RFC 3339 time", text)
}

// readLogs reads each file once, however often overlapping patterns name it.
func readLogs(reader *report.Reader, names []string) error {
	var seen []os.FileInfo
	read := func(name string) error {
		if name == "-" {
			return reader.Read("standard input", os.Stdin)
		}
		file, err := os.Open(name)
		if err != nil {
			return fmt.Errorf("cannot read the audit log: %w", err)
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return err
		}
		seen = append(seen, info)
		return reader.Read(name, file)
	}
	for _, name := range expandPatterns(names) {
		if err := read(name); err != nil {
			return err
		}
	}
	return nil
}

// expandPatterns does what Windows shells leave to the program.
func expandPatterns(names []string) []string {
	var expanded []string
	for _, name := range names {
		matches, _ := filepath.Glob(name) // a bad pattern is just a name
		if _, err := os.Stat(name); err == nil || len(matches) == 0 {
			matches = []string{name}
		}
		expanded = append(expanded, matches...)
	}
	return expanded
}
