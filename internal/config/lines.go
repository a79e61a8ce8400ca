package config

import (
	"regexp"
	"strconv"
	"strings"
)

// tomlToken matches a string of each of the four kinds, a comment, a punctuation mark or a word.
var tomlToken = regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\[\]{}=,.\n]|[^\s\[\]{}=,.#"']+`)

type token struct {
	text string
	line int
}

// lineFinder walks a valid TOML document to learn where its keys are. The parser keeps
// that to itself, and has one position for a key of all the tables in a list.
type lineFinder struct {
	tokens []token
	lines  map[string]int
	tables map[string]int // how many [[tables]] each list has so far
}

// keyLines returns the line of every key path in a valid TOML document.
func keyLines(text string) map[string]int {
	f := lineFinder{tokens: tokenize(text), lines: map[string]int{}, tables: map[string]int{}}
	table := ""
	for len(f.tokens) > 0 {
		switch {
		case f.skip("\n"):
		case f.skip("["):
			table = f.header()
		default:
			f.value(f.key(table))
		}
	}
	return f.lines
}

func tokenize(text string) []token {
	var tokens []token
	line := 1
	for _, t := range tomlToken.FindAllString(text, -1) {
		if t[0] != '#' {
			tokens = append(tokens, token{t, line})
		}
		line += strings.Count(t, "\n")
	}
	return tokens
}

func (f *lineFinder) peek() token {
	if len(f.tokens) == 0 {
		return token{}
	}
	return f.tokens[0]
}

func (f *lineFinder) next() token {
	t := f.peek()
	f.tokens = f.tokens[min(1, len(f.tokens)):]
	return t
}

func (f *lineFinder) skip(text string) bool {
	found := f.peek().text == text
	if found {
		f.next()
	}
	return found
}

func (f *lineFinder) note(path string, line int) string {
	if _, seen := f.lines[path]; !seen {
		f.lines[path] = line
	}
	return path
}

// header reads the rest of [a.b] or [[a.b]], and returns the table's path.
func (f *lineFinder) header() string {
	isList := f.skip("[")
	line := f.peek().line
	path := f.key("")
	if isList {
		f.tables[path]++
		path = f.note(itemPath(path, f.tables[path]-1), line)
		f.skip("]")
	}
	return path
}

// key reads a dotted key and the = or ] behind it.
func (f *lineFinder) key(path string) string {
	for {
		t := f.next()
		name, err := strconv.Unquote(t.text)
		if err != nil {
			name = strings.Trim(t.text, "'")
		}
		path = f.note(keyPath(path, pathKey(name)), t.line)
		if f.next().text != "." {
			return path
		}
		if n := f.tables[path]; n > 0 {
			path = itemPath(path, n-1)
		}
	}
}

func (f *lineFinder) value(path string) {
	switch f.next().text {
	case "[":
		for i := 0; f.hasItem("]"); i++ {
			f.value(f.note(itemPath(path, i), f.peek().line))
		}
	case "{":
		for f.hasItem("}") {
			f.value(f.key(path))
		}
	default:
		// A float or a date is several tokens.
		for len(f.tokens) > 0 && !strings.ContainsAny(f.peek().text, ",]}\n") {
			f.next()
		}
	}
}

// hasItem moves on to the next item of a list or inline table, or past its end.
func (f *lineFinder) hasItem(end string) bool {
	for f.skip("\n") || f.skip(",") {
		continue
	}
	return len(f.tokens) > 0 && !f.skip(end)
}
