package tomlbind

import (
	"strings"

	"github.com/BurntSushi/toml"
)

// maxSyntaxErrors bounds how often a file is parsed again.
const maxSyntaxErrors = 20

// Parse reports whether the text gave a table. The parser stops at the first syntax error, so a
// faulty value on a line of its own is blanked and the rest still read.
func (d *Document) Parse(text string) (Table, bool) {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for range maxSyntaxErrors {
		var table Table
		text = strings.Join(lines, "\n")
		_, err := toml.Decode(text, &table)
		if err == nil {
			d.text = text
			d.refuseBlanked()
			return table, true
		}
		e := locate(text, err)
		problem := Problem{File: d.File, Line: e.number, Key: assignedKey(e.line), Message: e.cause()}
		name, value, _ := strings.Cut(e.line, "=")
		d.problems = append(d.problems, problem)
		if problem.Key == "" || e.above != "" || continuesOnNextLine(value) {
			break
		}
		lines[e.number-1] = name + `= ""`
		if problem.Message == setTwice {
			lines[e.number-1] = ""
		}
	}
	return nil, false
}

// assignedKey returns the key of a line of the form key = value, whatever its value, or "".
func assignedKey(line string) string {
	name, _, found := strings.Cut(line, "=")
	if !found || isHeader(name) {
		return ""
	}
	_, key, _ := firstKey(name + "= 0")
	path := ""
	for _, part := range key {
		path = KeyPath(path, pathKey(part))
	}
	return path
}

func continuesOnNextLine(value string) bool {
	return strings.Contains(value, `"""`) || strings.Contains(value, "'''") ||
		strings.Count(value, "[")+strings.Count(value, "{") != strings.Count(value, "]")+strings.Count(value, "}")
}

// refuseBlanked gives syntax errors their full key, and keeps the blanks from being judged.
func (d *Document) refuseBlanked() {
	for i := range d.problems {
		problem := &d.problems[i]
		for path, line := range d.keyLines() {
			if line == problem.Line && strings.HasSuffix(path, problem.Key) {
				problem.Key = path
				d.refused = append(d.refused, path)
			}
		}
	}
}
