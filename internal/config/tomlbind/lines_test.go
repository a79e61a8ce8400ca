package tomlbind

import (
	"testing"

	"github.com/BurntSushi/toml"
)

func TestKeyLines(t *testing.T) {
	const text = `a = """
[[rule]]
b = "\"""" # [[rule]]
[[rule]]
when = 2030-01-31 12:00:00.5Z
[[ rule ]]
'x y'.z = [ # ]
  1.5, '''
''',
  { k = "#]" },
]
[rule.tls]
"k" = 'C:\'
[[rule.route]]
[[rule]]
[[rule.route]]
to = 1`
	if _, err := toml.Decode(text, new(map[string]any)); err != nil {
		t.Fatal(err)
	}
	lines := findLines(text).lines
	for path, want := range map[string]int{
		"a": 1, "b": 0, "rule": 4, "rule[1]": 4, "rule[1].when": 5, "rule[2]": 6, `rule[2]."x y".z`: 7,
		`rule[2]."x y".z[2]`: 8, `rule[2]."x y".z[3].k`: 10, "rule[2].tls.k": 13, "rule[2].route[1]": 14, "rule[3].route[1].to": 17,
	} {
		if lines[path] != want {
			t.Errorf("%s: line %d, want %d", path, lines[path], want)
		}
	}
}

func TestLinesWithinBrackets(t *testing.T) {
	lines := findLines("a = [\n1\n, 2,\n# ]\n[3,\n4]]\nb = {\nc = 1,\n\nd.e = 2 }\nf = 1").lines
	for path, want := range map[string]int{"a[1]": 2, "a[2]": 3, "a[3]": 5, "a[4]": 0, "b": 7, "b.c": 8, "b.d.e": 10, "f": 11} {
		if lines[path] != want {
			t.Errorf("%s: line %d, want %d", path, lines[path], want)
		}
	}
}
