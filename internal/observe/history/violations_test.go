package history

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

func TestNoisyClientCannotPushOthersOut(t *testing.T) {
	t.Parallel()
	for name, vary := range map[string]func(r *audit.Record, i int){
		"topics": func(r *audit.Record, i int) { r.Topic = fmt.Sprint(i) },
		"ids":    func(r *audit.Record, i int) { r.ClientID = fmt.Sprint(i) },
		"addresses": func(r *audit.Record, i int) {
			r.Remote = netip.MustParseAddrPort(fmt.Sprintf("[2001:db8::%x]:1", i))
		},
	} {
		h := New()
		for i := range 3 * maxLines {
			if i%100 == 0 {
				quiet := violation(fmt.Sprint("quiet-", i), 1)
				quiet.Remote = netip.MustParseAddrPort("192.0.2.2:1")
				h.Record(quiet, h.started)
			}
			noise := violation("noisy", 1)
			vary(noise, i)
			h.Record(noise, h.started)
		}
		found, more := h.Violations(glob.Loose("QUIET"), 30)
		if len(found) != 30 || more || found[0].ClientID != "quiet-2900" {
			t.Errorf("with many %s, %d are left", name, len(found))
		}
		if v := h.violations; max(len(v.lines), len(v.byClient), len(v.perAddress)) > maxLines {
			t.Errorf("with many %s, it keeps %d lines, %d clients and %d addresses", name, len(v.lines), len(v.byClient), len(v.perAddress))
		}
	}
}

func TestRepeatedViolationMovesToTheFront(t *testing.T) {
	t.Parallel()
	h := New()
	for _, id := range []string{"a", "b", "a"} {
		h.Record(violation(id, 1), h.started)
	}
	if found, more := h.Violations(glob.Loose(""), 1); len(found) != 1 || !more || found[0].ClientID != "a" || found[0].Count != 2 {
		t.Errorf("got %+v, more: %t", found, more)
	}
}
