package hold

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/session"
)

func TestASessionNeverGuessesItsUpstream(t *testing.T) {
	t.Parallel()
	up := func(name string, addresses ...string) session.Upstream {
		return session.Upstream{Name: name, Addresses: addresses}
	}
	for name, c := range map[string]struct {
		stored session.Upstream
		all    []session.Upstream
		want   string // empty if it is to wait
	}{
		"a new address":             {up("a", "1"), []session.Upstream{up("old", "1"), up("a", "2")}, "a"},
		"a new name":                {up("a", "1", "2"), []session.Upstream{up("b", "3"), up("c", "2")}, "c"},
		"both new":                  {up("a", "1"), []session.Upstream{up("b", "2")}, ""},
		"two that have the address": {up("a", "1"), []session.Upstream{up("b", "1"), up("c", "1")}, ""},
		"no stored address":         {up("a"), []session.Upstream{up("b", "1")}, ""},
	} {
		if got, found := FindUpstream(c.stored, c.all); found != (c.want != "") || found && got.Name != c.want {
			t.Errorf("%s: got %q (found: %t), want %q", name, got.Name, found, c.want)
		}
	}
}
