package tomlbind

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/BurntSushi/toml"
)

// lineFinder learns where the keys of a document are, by giving the parser one statement at a
// time: the fewest whole lines that parse. A value in brackets is read in parts, so that each
// item has its own line and a long list is not parsed over and over.
type lineFinder struct {
	lines    map[string]int
	counts   map[string]int // how many items each list has so far
	table    string         // the path of the last header
	value    string         // the path of the last value
	open     string         // "[" or "{" while that value continues
	finished int            // the length of the whole statements read
}

// findLines reads a valid document, or the start of one. What is nested within an item has the
// line on which the item starts.
func findLines(text string) *lineFinder {
	f := &lineFinder{lines: map[string]int{}, counts: map[string]int{}}
	n, first, start, end, opener := 0, 1, 0, 0, ""
	for line := range strings.Lines(text) {
		n, end = n+1, end+len(line)
		if n == first {
			opener = line
		}
		if (n == first || mayClose(opener, line)) && f.read(text[start:end], first) {
			first, start = n+1, end
		}
		if f.open == "" {
			f.finished = start
		}
	}
	return f
}

// mayClose reports whether line could end a statement that opener has left unfinished. Giving the
// parser only those keeps a long statement from taking quadratic time.
func mayClose(opener, line string) bool {
	for _, quotes := range []string{`"""`, "'''"} {
		if strings.Contains(line, quotes) {
			return true
		}
		if strings.Count(opener, quotes) == 1 && !strings.ContainsAny(opener, "[{") {
			return false
		}
	}
	return strings.ContainsAny(line, "]}")
}

// read reports whether text is a statement, or a part of one that ends between two items.
func (f *lineFinder) read(text string, line int) bool {
	if f.open != "" {
		text = "rest = " + f.open + strings.TrimLeft(text, ", \t")
	}
	for _, brackets := range []struct{ open, close string }{{"", ""}, {"[", "]"}, {"{", "}"}} {
		value, key, err := firstKey(text + brackets.close)
		switch {
		case err != nil:
			continue
		case key == nil:
		case isHeader(text):
			path := f.keyPath("", key, line)
			f.note(path, value, line)
			f.table = f.lastItem(path)
		default:
			if f.open == "" {
				f.value = f.keyPath(f.table, key, line)
			}
			f.note(f.value, value, line)
		}
		f.open = brackets.open
		return true
	}
	return false
}

// firstKey returns the key of a statement and its value. A comment has neither.
func firstKey(statement string) (any, toml.Key, error) {
	var value any
	meta, err := toml.Decode(statement, &value)
	if err != nil || len(meta.Keys()) == 0 {
		return nil, nil, err
	}
	key := meta.Keys()[0]
	for _, name := range key {
		table, _ := value.(Table)
		value = table[name]
	}
	return value, key, nil
}

func isHeader(statement string) bool { return strings.HasPrefix(strings.TrimSpace(statement), "[") }

// keyPath notes each table that a dotted key passes through.
func (f *lineFinder) keyPath(path string, key toml.Key, line int) string {
	for _, name := range key {
		path = KeyPath(f.lastItem(path), pathKey(name))
		f.note(path, nil, line)
	}
	return path
}

// lastItem returns what a header means by path: of a list of tables, the latest.
func (f *lineFinder) lastItem(path string) string {
	if n := f.counts[path]; n > 0 {
		return ItemPath(path, n-1)
	}
	return path
}

// note gives the line to path and all that its value holds. Items follow those already noted.
func (f *lineFinder) note(path string, value any, line int) {
	f.lines[path] = cmp.Or(f.lines[path], line)
	if table, ok := value.(Table); ok {
		for name, inner := range table {
			f.note(KeyPath(path, pathKey(name)), inner, line)
		}
	} else if list := reflect.ValueOf(value); list.Kind() == reflect.Slice {
		for _, item := range list.Seq2() {
			f.counts[path]++
			f.note(f.lastItem(path), item.Interface(), line)
		}
	}
}
