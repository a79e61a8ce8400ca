package tomlbind

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Place is a table, key or list item of a Document. Its methods take keys relative to it, such as
// "url" or "tls.cert_file"; "" is the place itself.
type Place struct {
	*Document
	Path string
}

// Root returns the place of the whole file.
func (d *Document) Root() Place { return Place{Document: d} }

// In returns the place of a key or table below this one.
func (p Place) In(key string) Place { return Place{p.Document, KeyPath(p.Path, key)} }

// Item returns the place of a list's item, counted from 0.
func (p Place) Item(i int) Place { return Place{p.Document, ItemPath(p.Path, i)} }

// IsSet reports whether the file gives the key.
func (p Place) IsSet(key string) bool { return p.Given[KeyPath(p.Path, key)] }

// HoldsRefused reports whether a value in this list item could not be read.
func (p Place) HoldsRefused() bool {
	return slices.ContainsFunc(p.refused, func(path string) bool { return strings.HasPrefix(path, p.Path) })
}

// Errorf notes a mistake. Its message follows the key, and must quote no secret.
func (p Place) Errorf(key, format string, args ...any) {
	p.In(key).add(fmt.Sprintf(format, args...), false)
}

// Warnf notes a valid setting that is probably not what was meant.
func (p Place) Warnf(key, format string, args ...any) {
	p.In(key).add(fmt.Sprintf(format, args...), true)
}

// refuse notes a value that could not be read. Whatever is then said of it is left out.
func (p Place) refuse(format string, args ...any) {
	p.Errorf("", format, args...)
	p.refused = append(p.refused, p.Path)
}

// add gives a problem the line of its key, or else of the nearest table around it.
func (p Place) add(message string, warning bool) {
	line := 0
	for path := p.Path; path != ""; path = parentPath(path) {
		if slices.Contains(p.refused, path) {
			return
		}
		if line == 0 {
			line = p.keyLines()[cmp.Or(p.sources[path], path)]
		}
	}
	p.problems = append(p.problems, Problem{File: p.File, Line: line, Key: cmp.Or(p.sources[p.Path], p.Path), Message: message, Warning: warning})
}
