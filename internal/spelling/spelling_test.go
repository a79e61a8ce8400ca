package spelling

import "testing"

func TestNearest(t *testing.T) {
	t.Parallel()
	valid := []string{"on", "MiB", "subscribe.flags", "unsubscribe.flags"}
	for word, want := range map[string]string{"subscribe.flag": "subscribe.flags", "mib": "MiB", "xy": "", "listener": ""} {
		if got := Nearest(word, valid); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
