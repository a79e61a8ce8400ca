package logging

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Printable returns text as it is if a terminal would show it as it is, and otherwise
// in quotes, with control characters, direction overrides and invalid bytes escaped.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

// Clip cuts text that is longer than limit bytes at the start of a character, and ends it with "…".
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	cut := limit
	for cut > max(0, limit-utf8.UTFMax+1) && !utf8.RuneStart(text[cut]) {
		cut--
	}
	return text[:cut] + "…"
}

// Escaping returns a writer for whole JSON texts that spells as \uXXXX what JSON encoders
// leave raw but a terminal acts on: DEL, the C1 controls and direction overrides.
func Escaping(out io.Writer) io.Writer { return escaping{out} }

type escaping struct{ out io.Writer }

func (e escaping) Write(text []byte) (int, error) {
	if _, err := e.out.Write(escape(text, unicode.IsPrint)); err != nil {
		return 0, err
	}
	return len(text), nil
}

// ASCII returns a JSON text with every other character spelt as \uXXXX.
func ASCII(text []byte) []byte { return escape(text, func(rune) bool { return false }) }

func escape(text []byte, keep func(rune) bool) []byte {
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r < unicode.MaxASCII || keep(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// Cells joins the columns of a table with tabs. Text that could pass for several
// columns, or for the table's own words, is quoted, and none becomes "-".
func Cells(texts ...string) string {
	columns := make([]string, len(texts))
	for i, text := range texts {
		columns[i] = cmp.Or(Printable(text), "-")
		if text == "-" || strings.ContainsAny(text, ` "(`) {
			columns[i] = strconv.Quote(text)
		}
	}
	return strings.Join(columns, "\t")
}

// Unspellable returns the bytes of a text that JSON would change, and else nil.
func Unspellable(text string) []byte {
	if utf8.ValidString(text) {
		return nil
	}
	return []byte(text)
}

// BeforeNextField cuts a name from a CONNECT where a length field may begin, and ends it with "…". If
// the name's own length is too large, it runs on into the fields behind it, and so into the password.
func BeforeNextField(name string) string {
	if i := strings.IndexFunc(name, func(r rune) bool { return r < '\a' }); i >= 0 {
		return name[:i] + "…"
	}
	return name
}
