// Package tomlbind fills a struct from a TOML file, and lists every mistake with its line and key.
//
// BurntSushi/toml does all the parsing. Its decoder is not used, as it stops at the first mistake,
// matches keys in any letter case, wraps negative numbers, and knows one line for a key of all the
// tables in a list.
//
// A key is an exported struct field, and its tags say the rest:
//
//	toml:"name"       the key
//	default:"30s"     its value when left out; a list is separated by commas
//	oneof:"a,b"       the only values that it, or each item of its list, may have
//	min:"1" max:"2"   the range of a whole number, or of a type made of one; none is ever negative
//	required:"true"   it must be given, and not empty
//	indirect:"true"   it may also come from the file that name_file names, or the variable that name_env does
//
// A field is a string, bool, whole number, time.Time or encoding.TextUnmarshaler; a struct (a table;
// an embedded one lends its keys); a slice or map of these; or a pointer, which stays nil when the key is
// left out.
package tomlbind

import (
	"cmp"
	"reflect"
	"slices"
)

// Document is one file on its way into a struct, with the problems found so far.
type Document struct {
	File string // as problems name it; may be empty
	Dir  string // where a Resolver starts
	// Locate makes the path in a name_file key absolute.
	Locate func(path string) (string, error)

	// Given holds the key paths that the file sets.
	Given map[string]bool

	schema   reflect.Type
	text     string            // valid TOML
	lines    map[string]int    // by key path; found only once there is a problem to place
	refused  []string          // key paths whose value could not be read
	sources  map[string]string // the name_file or name_env that gave a key path its value
	problems []Problem
}

// Resolver is a value, such as a path, that depends on the folder of its file.
type Resolver interface {
	Resolve(dir string) error
}

// Table is a table as the parser yields it.
type Table = map[string]any

// Bind fills the struct that target points to. A value that is refused leaves its default in place.
func Bind[T any](d *Document, table Table, target *T) {
	d.schema, d.Given, d.sources = reflect.TypeFor[T](), map[string]bool{}, map[string]string{}
	d.Root().bindTable(reflect.ValueOf(target).Elem(), table)
}

// Result returns the warnings or, if there is a mistake, an *Error.
func (d *Document) Result() (warnings []Problem, err error) {
	slices.SortStableFunc(d.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if slices.ContainsFunc(d.problems, func(p Problem) bool { return !p.Warning }) {
		return nil, &Error{Problems: d.problems}
	}
	return d.problems, nil
}

func (d *Document) keyLines() map[string]int {
	if d.lines == nil {
		d.lines = findLines(d.text).lines
	}
	return d.lines
}
