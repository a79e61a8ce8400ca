package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"
)

// maxSyntaxErrors bounds how often a file is parsed again.
const maxSyntaxErrors = 20

var (
	assignment = regexp.MustCompile(`^\s*([\w.-]+)\s*=(.*)`)
	quotedText = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'[^']*'`)
)

// decode parses the text, and reports whether it got a tree. The parser stops at the first
// syntax error, so a faulty value on a line of its own is blanked and the rest still checked.
func (r *reading) decode(text string) (map[string]any, bool) {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for range maxSyntaxErrors {
		var tree map[string]any
		text = strings.Join(lines, "\n")
		_, err := toml.Decode(text, &tree)
		if err == nil {
			r.text = text
			r.nameBlankedKeys()
			return tree, true
		}
		parseErr, _ := errors.AsType[toml.ParseError](err)
		// The parser's line number is off by one where the error is a line's end.
		n := 1 + strings.Count(text[:min(max(parseErr.Position.Start, 0), len(text))], "\n")
		if len(r.found) > 0 && r.found[len(r.found)-1].Line == n {
			break
		}
		line := lines[n-1]
		problem := Problem{File: r.file, Line: n, Message: syntaxMessage(parseErr.Message, line)}
		m := assignment.FindStringSubmatch(line)
		if m != nil {
			problem.Key = m[1]
		}
		r.found = append(r.found, problem)
		if m == nil || continuesOnNextLine(m[2]) {
			break
		}
		lines[n-1] = m[1] + ` = ""`
		if isRepeat(parseErr.Message) {
			lines[n-1] = ""
		}
	}
	return nil, false
}

func continuesOnNextLine(value string) bool {
	return strings.Contains(value, `"""`) || strings.Contains(value, "'''") ||
		strings.Count(value, "[")+strings.Count(value, "{") != strings.Count(value, "]")+strings.Count(value, "}")
}

// nameBlankedKeys gives syntax errors their full key, and keeps checks from judging the blanks.
func (r *reading) nameBlankedKeys() {
	for i := range r.found {
		problem := &r.found[i]
		for path, line := range r.keyLines() {
			if line == problem.Line && strings.HasSuffix(path, problem.Key) {
				problem.Key = path
				r.unreadable = append(r.unreadable, path)
			}
		}
	}
}

func isRepeat(parserMessage string) bool { return strings.HasPrefix(parserMessage, "Key '") }

// syntaxMessage says what to change. The parser's own message may quote a value, and so a password.
func syntaxMessage(parserMessage, line string) string {
	says := func(text string) bool { return strings.Contains(parserMessage, text) }
	outsideQuotes, _, _ := strings.Cut(quotedText.ReplaceAllString(line, ""), "#")
	isHeader := strings.HasPrefix(strings.TrimSpace(line), "[")
	switch {
	case isRepeat(parserMessage) && isHeader:
		return "this table is already there; merge the two, or write every one of a list of tables in [[double brackets]]"
	case isRepeat(parserMessage):
		return "is set twice in this table"
	case says("UTF-8 byte"), says("NULL bytes"):
		return "is not UTF-8 text; save the file as UTF-8"
	case says("control characters"):
		return "holds a control character, or a line ending other than LF or CRLF"
	case says("escape"), says("hexadecimal digits"), strings.Contains(line, `\"`) && says("newlines"):
		return "has a bad escape; " + backslashHint
	case strings.ContainsAny(outsideQuotes, "“”„‘’"):
		return `has typographic quotes; use plain ones (")`
	case strings.Contains(outsideQuotes, "\u00a0"):
		return "has a no-break space; use a plain one"
	case says("newlines"), says(`expected '"`), says(`expected "'`):
		return "lacks a closing quote"
	case says("array terminator"), says("inline table terminator"), says("unexpected comma"):
		return "a comma or closing bracket is missing or out of place, here or just above"
	case isHeader:
		return "is not a table header such as [limits] or [[rule]]"
	case says("'='"):
		return "is not of the form key = value; a comment starts with #"
	case says("out of range"):
		return "is too large"
	}
	return `cannot be read as a value; text, durations and sizes go in quotes ("30s"), numbers, true and false do not`
}
