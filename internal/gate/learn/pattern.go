package learn

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/rules"
)

// A level beyond maxLevel bytes becomes +, and what lies beyond the other two limits becomes #.
const (
	maxLevel   = 128
	maxDepth   = 16
	maxPattern = 256
)

// everyTopic is the pattern for a rule without topics. Unlike #, it covers those that begin with $.
const everyTopic = ""

const (
	certPlaceholder = "{cert_cn}"
	userPlaceholder = "{username}"
	idPlaceholder   = "{client_id}"
)

// placeholders are in the order of trust, which decides between equal values.
var placeholders = [...]string{certPlaceholder, userPlaceholder, idPlaceholder}

// values are a client's values for the placeholders. One that an allow rule would not fill in is empty.
type values [len(placeholders)]string

func valuesOf(c *rules.Client) values {
	v := values{"", c.Username, c.ID}
	if c.Cert != nil {
		v[0] = c.Cert.CommonName
	}
	for i := range v {
		if strings.ContainsAny(v[i], "+#/") {
			v[i] = ""
		}
	}
	return v
}

// patternRoom holds any pattern while it is built.
type patternRoom [maxPattern + maxLevel + len(idPlaceholder) + 2]byte

// patternOf returns the narrowest pattern that covers a topic or a filter for this client.
func (v *values) patternOf(room *patternRoom, topic []byte) (pattern []byte, marks Marks) {
	if len(topic) == 0 || bytes.HasPrefix(topic, []byte("$share/")) {
		return room[:0], Unwritable
	}
	pattern = room[:0]
	inDate := false
	for depth, rest, more := 0, topic, true; more; depth++ {
		var level []byte
		level, rest, more = cutLevel(rest)
		start, system := len(pattern), depth == 0 && topic[0] == '$'
		inDate = isDate(level) || isYear(level) && len(rest) >= 2 && isDatePart(rest[:min(len(rest), 3)]) || inDate && isDatePart(level)
		var written bool
		switch {
		case string(level) == "+", string(level) == "#" && !more:
			pattern = append(pattern, level...)
		case inDate && !v.has(level):
			pattern, marks = append(pattern, '+'), marks|Varied
		default:
			if pattern, written = v.appendLevel(pattern, level, system); !written && system {
				return room[:0], Unwritable
			} else if !written {
				pattern, marks = append(pattern[:start], '+'), marks|Unwritable
			}
		}
		if more {
			pattern = append(pattern, '/')
		}
		if len(pattern) >= maxPattern || depth == maxDepth {
			return append(pattern[:start], '#'), marks | Unwritable
		}
	}
	return pattern, marks
}

func cutLevel(topic []byte) (level, rest []byte, more bool) {
	if i := bytes.IndexByte(topic, '/'); i >= 0 {
		return topic[:i], topic[i+1:], true
	}
	return topic, nil, false
}

func (v *values) has(level []byte) bool {
	return string(level) == v[0] || string(level) == v[1] || string(level) == v[2]
}

// appendLevel puts a placeholder for the longest of the client's values that stands in level as a word of its own.
func (v *values) appendLevel(pattern, level []byte, system bool) (_ []byte, written bool) {
	before, after, placeholder, longest := level, []byte(nil), "", 0
	for i := range v {
		if len(v[i]) <= longest || len(v[i]) > len(level) {
			continue
		}
		// An allow rule lets no value supply the leading $.
		if at := indexWord(level, v[i]); at > 0 || at == 0 && !system {
			before, after, placeholder, longest = level[:at], level[at+len(v[i]):], placeholders[i], len(v[i])
		}
	}
	if len(before)+len(after) > maxLevel || !isWritable(before) || !isWritable(after) {
		return pattern, false
	}
	return append(append(append(pattern, before...), placeholder...), after...), true
}

func indexWord(level []byte, value string) int {
	if len(level)-len(value) > maxLevel {
		return -1
	}
	joins := func(at int) bool {
		if at == 0 || at == len(level) {
			return false
		}
		return (isDigit(level[at-1]) || isLetter(level[at-1])) && (isDigit(level[at]) || isLetter(level[at]))
	}
	for at := 0; at+len(value) <= len(level); at++ {
		if level[at] == value[0] && !joins(at) && !joins(at+len(value)) && string(level[at:at+len(value)]) == value {
			return at
		}
	}
	return -1
}

// isWritable reports whether text means itself in a rule's topic. Rules have no escape for what looks like a placeholder.
func isWritable(text []byte) bool {
	var bits byte
	for i, c := range text {
		if c == 0 || c == '+' || c == '#' || c == '{' && i+1 < len(text) && (isLetter(text[i+1]) || text[i+1] == '_') {
			return false
		}
		bits |= c
	}
	return bits < utf8.RuneSelf || utf8.Valid(text)
}

// A date is sure to change, though a day of learning sees only one. These find 2026-12-30 and 2026/12/30.

func isDate(level []byte) bool {
	return len(level) >= len("2026-12-30") && isYear(level[:4]) && level[4] == '-' && isDatePart(level[5:7]) && level[7] == '-' && isDatePart(level[8:10])
}

func isYear(level []byte) bool {
	return len(level) == 4 && level[0] == '2' && level[1] == '0' && isDatePart(level[2:])
}

func isDatePart(text []byte) bool {
	return (len(text) == 2 || len(text) == 3 && text[2] == '/') && isDigit(text[0]) && isDigit(text[1])
}

// covers reports whether the pattern wide allows all that narrow does.
func covers[Text string | []byte](wide string, narrow Text) bool {
	switch {
	case wide == everyTopic:
		return true
	case len(narrow) == 0, narrow[0] == '$' && wide[0] != '$':
		return false
	}
	n := 0
	for w := range len(wide) {
		switch {
		case wide[w] == '#':
			return true
		case wide[w] == '+' && (n == len(narrow) || narrow[n] != '#'):
			for n < len(narrow) && narrow[n] != '/' {
				n++
			}
		case n == len(narrow):
			return wide[w:] == "/#"
		case wide[w] != narrow[n]:
			return false
		default:
			n++
		}
	}
	return n == len(narrow)
}

func hasPlaceholder(pattern string) bool {
	return strings.Contains(pattern, idPlaceholder) || strings.Contains(pattern, userPlaceholder) || strings.Contains(pattern, certPlaceholder)
}

// fill spells a placeholder out, if name stands for one value and the pattern then means the same.
func fill(pattern, placeholder, name string) string {
	value, exact := textOf(name)
	if !exact || value == "" || strings.ContainsAny(value, "{+#/$") || strings.Contains(pattern, "{{") {
		return pattern
	}
	return strings.ReplaceAll(pattern, placeholder, value)
}
