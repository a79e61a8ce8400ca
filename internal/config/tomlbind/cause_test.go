package tomlbind

import (
	"strings"
	"testing"
)

func TestASyntaxErrorGetsItsLineAndCause(t *testing.T) {
	const comma, value = "a comma or closing bracket", "cannot be read as a value"
	for text, want := range map[string]string{
		"a = 1\n\x01b = 2":          "line 2: holds a control character",
		"a = 1\rb = 2":              "line 1: a: holds a control character",
		"a\x00 \x00=\x00":           "line 1: is not UTF-8",
		"a = '''\n\xe9\n'''":        "line 2: is not UTF-8",
		"a =\u00a01":                "line 1: a: has a no-break space",
		"a = [\n“b”,\n]":            "line 2: has typographic quotes",
		"a = [\n\"C:\\Users\",\n]":  "line 2: has a bad escape",
		"a = ['b]\n":                "line 1: a: lacks a closing quote",
		"a = '''b\nc":               "line 2: lacks a closing quote",
		"a = [1 2]":                 "line 1: a: " + comma,
		"a = [1,,2]":                "line 1: a: " + comma,
		"a = [1,":                   "line 1: a: " + comma,
		"a = [1,\n[table]\n":        "line 2: " + comma,
		"a = [b]":                   "line 1: a: " + value,
		"a =":                       "line 1: a: " + value,
		"a = { b: 1 }":              "line 1: a: is not of the form key = value",
		"= 1":                       "line 1: is not of the form key = value",
		"a = 99999999999999999999":  "line 1: a: is too large",
		"a = { b = 1, b = 2 }":      "line 1: a: is set twice",
		"a = [1]\na = [\n2]":        "line 2: a: is set twice",
		"[a]\n[[a]]":                "line 2: this table is already there",
		"[t]\n\"a b\" = c\nd = 'e'": `line 2: t."a b": ` + value,
	} {
		var d Document
		d.Parse(text)
		if _, err := d.Result(); err == nil || len(d.problems) != 1 || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}
