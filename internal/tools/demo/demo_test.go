package demo

import (
	"io"
	"strings"
	"testing"
)

func TestOnceFailsForWhatIsNotMended(t *testing.T) {
	for config, want := range map[string]string{
		"[sessions]\nhold = 'none'":      "not mended: Messages for an absent client; Unacknowledged PUBLISH",
		"[validation]\nmode = 'observe'": "not mended: SUBSCRIBE with wrong flags; UNSUBSCRIBE with wrong flags",
	} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			err := run(t.Context(), Options{Once: true, Out: &out, Log: io.Discard}, config, sharedLink)
			if err == nil || err.Error() != want || strings.Count(out.String(), "NOT MENDED") != 2 {
				t.Errorf("got %v, want %q; output:\n%s", err, want, &out)
			}
		})
	}
}

// The row must owe its result to the shared link, and not to held sessions alone.
func TestOwnLinksDoNotServeTheFleet(t *testing.T) {
	t.Parallel()
	r, err := compareFleet(t.Context(), "", io.Discard)
	if err != nil || r.mended() {
		t.Errorf("got %+v and %v", r, err)
	}
	t.Log(r.through.Observed)
}
