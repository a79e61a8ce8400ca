package glob

import "testing"

func TestLoose(t *testing.T) {
	for _, c := range []struct {
		query, text string
		want        bool
	}{
		{"", "", true},
		{" ", "meter-7", true},
		{"ter-", "meter-7", true},
		{"METER", "meter-7", true},
		{"meter", "METER-7", true},
		{" meter 7\n", "meter7", true},
		{"meter7", "Meter\u00a07", true},
		{"οδος", "ΟΔΟΣ-1", true},
		{"e*7", "meter-71", true},
		{`a\*`, "a*b", true},
		{"id", "\xffid", true},
		{`a\*`, "ab", false},
		{"7*e", "meter-7", false},
		{"meter7", "meter-7", false},
		{"a*a", "a", false},
		{"a", "", false},
	} {
		if got := Loose(c.query).Matches(c.text); got != c.want {
			t.Errorf("Loose(%q).Matches(%q) = %v", c.query, c.text, got)
		}
	}
}
