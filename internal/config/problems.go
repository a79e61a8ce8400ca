package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/spelling"
)

// Problem is one mistake or warning.
type Problem struct {
	File    string // empty without a file
	Line    int    // 0 if unknown
	Key     string // such as "rule[2].action"; tables count from 1
	Message string
	Warning bool
}

func (p Problem) String() string {
	var parts []string
	switch {
	case p.File != "" && p.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", p.File, p.Line))
	case p.File != "":
		parts = append(parts, p.File)
	case p.Line > 0:
		parts = append(parts, fmt.Sprintf("line %d", p.Line))
	}
	if p.Warning {
		parts = append(parts, "warning")
	}
	if p.Key != "" {
		parts = append(parts, p.Key)
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Error lists all mistakes of a configuration, and its warnings, in the order of their lines.
type Error struct {
	Problems []Problem
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// reading is the state of reading one configuration.
type reading struct {
	config     *Config // complete by the time that checks run
	file, dir  string
	text       string
	lines      map[string]int // by key path
	unreadable []string       // key paths whose value was refused
	found      []Problem
}

// problems adds to the one list of problems on behalf of one table. Its methods take
// keys relative to that table, such as "url" or "tls.cert_file"; "" is the table itself.
type problems struct {
	*reading
	path string
}

// in returns the problems of a key or table below this one.
func (p problems) in(key string) problems {
	p.path = keyPath(p.path, key)
	return p
}

// item returns the problems of a list's item, counted from 0: p.root().in("rule").item(i).
func (p problems) item(i int) problems {
	p.path = itemPath(p.path, i)
	return p
}

// root returns the problems of the whole file.
func (p problems) root() problems { return problems{reading: p.reading} }

// isSet reports whether the file gives the key.
func (p problems) isSet(key string) bool { return p.config.given[p.in(key).path] }

// errorf notes a mistake. Its message follows the key, and must quote no secret.
func (p problems) errorf(key, format string, args ...any) {
	p.in(key).add(fmt.Sprintf(format, args...), false)
}

// warnf notes a valid setting that is probably not what was meant.
func (p problems) warnf(key, format string, args ...any) {
	p.in(key).add(fmt.Sprintf(format, args...), true)
}

// refuse notes a value that could not be read. Whatever checks then say of it is left out.
func (p problems) refuse(format string, args ...any) {
	p.errorf("", format, args...)
	p.unreadable = append(p.unreadable, p.path)
}

func (p problems) add(message string, warning bool) {
	for path := p.path; path != ""; path = parentPath(path) {
		if slices.Contains(p.unreadable, path) {
			return
		}
	}
	p.found = append(p.found, Problem{File: p.file, Line: p.line(), Key: p.path, Message: message, Warning: warning})
}

// line returns the line of the key, or else of the nearest table around it.
func (p problems) line() int {
	for path := p.path; path != ""; path = parentPath(path) {
		if line, ok := p.keyLines()[path]; ok {
			return line
		}
	}
	return 0
}

// keyLines finds the lines only once there is a problem to place.
func (r *reading) keyLines() map[string]int {
	if r.lines == nil {
		r.lines = keyLines(r.text)
	}
	return r.lines
}

func (r *reading) result() (*Config, error) {
	slices.SortStableFunc(r.found, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if slices.ContainsFunc(r.found, func(p Problem) bool { return !p.Warning }) {
		return nil, &Error{Problems: r.found}
	}
	r.config.Warnings = r.found
	return r.config, nil
}

// didYouMean returns `; did you mean "x"?` to end a message with, or "" if nothing is near.
func didYouMean(word string, valid []string) string {
	if near := spelling.Nearest(word, valid); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}
