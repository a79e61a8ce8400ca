package tomlbind

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
)

// BackslashHint ends a message about text that was probably meant as a Windows path.
const BackslashHint = `in double quotes a backslash starts an escape, so write a Windows path in single quotes: 'C:\temp'`

const setTwice = "is set twice in this table"

// syntaxError is where the parser stopped. Its message is not used: that may quote a password.
type syntaxError struct {
	number     int
	line       string
	above      string // the earlier lines of its statement
	head, tail string // the line, cut where the fault starts
	token      string // the faulty text
}

func locate(text string, err error) syntaxError {
	parseErr, _ := errors.AsType[toml.ParseError](err)
	lines := strings.Split(text, "\n")
	start := min(max(parseErr.Position.Start, 0), len(text))
	end := min(start+max(parseErr.Position.Len, 1), len(text))
	// The parser's line is off by one at a line's end, and its offset at a forbidden byte.
	n := 1 + strings.Count(text[:max(end-1, 0)], "\n")
	if n < len(lines) && parseErr.Position.Line == n+1 && byteFault(lines[n]) != "" {
		n++
	}
	e := syntaxError{number: n, line: lines[n-1], above: strings.Join(append(lines[:n-1:n-1], ""), "\n"), token: text[start:end]}
	column := min(max(start-len(e.above), 0), len(e.line))
	e.head, e.tail = e.line[:column], e.line[column:]
	if parses(e.above) {
		e.above = ""
	} else {
		e.above = e.above[findLines(e.above).finished:]
	}
	return e
}

// cause says what to change. It tries small repairs, and names the one that satisfies the parser.
func (e syntaxError) cause() string {
	slashed := strings.ReplaceAll(e.line, `\`, "/")
	quoted := strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'").Replace(slashed)
	spaced := strings.ReplaceAll(quoted, "\u00a0", " ")
	isTaken := e.isTaken()
	_, wholeErr := strconv.ParseInt(e.token, 0, 64)
	_, floatErr := strconv.ParseFloat(e.token, 64)
	switch header := e.above == "" && isHeader(e.line); {
	case byteFault(e.line) != "":
		return byteFault(e.line)
	case isTaken && header:
		return "this table is already there; merge the two, or write every one of a list of tables in [[double brackets]]"
	case isTaken:
		return setTwice
	case e.mendedBy(slashed):
		return "has a bad escape; " + BackslashHint
	case e.mendedBy(quoted):
		return `has typographic quotes; use plain ones (")`
	case e.mendedBy(spaced):
		return "has a no-break space; use a plain one"
	case header:
		return "is not a table header such as [limits] or [[rule]]"
	case e.mendedBy(e.line+`"`, e.line+"'", e.line+`"""`, e.line+"'''"):
		return "lacks a closing quote"
	case e.isBetweenItems():
		return "a comma or closing bracket is missing or out of place, here or just above"
	case e.above == "" && assignedKey(e.line) == "", e.token != "=" && e.accepts(e.head+"= 0"):
		return "is not of the form key = value; a comment starts with #"
	case errors.Is(errors.Join(wholeErr, floatErr), strconv.ErrRange):
		return "is too large"
	}
	return `cannot be read as a value; text, durations and sizes go in quotes ("30s"), numbers, true and false do not`
}

// isTaken reports whether the fault is a key, and would be gone if that had another name.
func (e syntaxError) isTaken() bool {
	return len(e.tail) > 1 && strings.IndexAny(e.tail, "=.]") != 0 && e.accepts(e.head+"renamed"+e.tail)
}

// isBetweenItems reports whether the fault is in the punctuation of a list or inline table.
func (e syntaxError) isBetweenItems() bool {
	inBrackets := e.accepts(e.head) && !parses(e.above+e.head)
	return e.accepts(e.line) || inBrackets && (e.token == "," || e.accepts(e.head+",")) || e.above != "" && parses(e.line)
}

func (e syntaxError) mendedBy(lines ...string) bool {
	return !e.accepts(e.line) && slices.ContainsFunc(lines, e.accepts)
}

// accepts reports whether the parser takes the line in place of the faulty one, once up to two
// open brackets are closed.
func (e syntaxError) accepts(line string) bool {
	return slices.ContainsFunc([]string{"", "]", "}", "]]", "]}", "}]", "}}"}, func(closing string) bool {
		return parses(e.above + line + "\n" + closing)
	})
}

func parses(text string) bool {
	_, err := toml.Decode(text, new(Table))
	return err == nil
}

// byteFault names a byte that TOML allows nowhere.
func byteFault(line string) string {
	switch {
	case !utf8.ValidString(line), strings.Contains(line, "\x00"):
		return "is not UTF-8 text; save the file as UTF-8"
	case strings.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
		return "holds a control character, or a line ending other than LF or CRLF"
	}
	return ""
}
