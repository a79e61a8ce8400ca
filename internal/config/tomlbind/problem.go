package tomlbind

import (
	"fmt"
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

// Error lists all mistakes of a file, and its warnings, in the order of their lines.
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

// DidYouMean returns `; did you mean "x"?` to end a message with, or "" if nothing is near.
func DidYouMean(word string, valid []string) string {
	if near := spelling.Nearest(word, valid); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}
