package glob

import "testing"

func TestMatch(t *testing.T) {
	for _, tc := range []struct {
		pattern, name string
		want          bool
	}{
		{"", "", true}, {"a", "a", true}, {"a", "ab", false}, {"*", "", true},
		{"a*", "a/b", true}, {"a*", "ba", false}, {"*a", "ab", false},
		{"a*a", "a", false}, {"a*b*c", "abxbc", true}, {"a*b*c", "acb", false},
		{`a\*`, "a*", true}, {`a\*`, "ab", false}, {`a\\*`, `a\b`, true}, {"[a]?", "[a]?", true},
	} {
		if got := Match(tc.pattern, tc.name); got != tc.want {
			t.Errorf("Match(%q, %q) = %t", tc.pattern, tc.name, got)
		}
	}
}
