package timeline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// FuzzDamagedFile requires that a client's next connection can be read, whatever its file held before.
func FuzzDamagedFile(f *testing.F) {
	limits, name := Limits{MaxAge: time.Hour, MaxBytes: smallest}, fmt.Sprintf("%02d.txt", bucketOf("a"))
	sound := start(f, limits)
	sound.visit("a", home)
	sound.refuse("a", home)
	sound.read("a")
	text, err := os.ReadFile(filepath.Join(sound.dir, name))
	testbed.Must(f, err)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		s := start(t, limits)
		testbed.Must(t, os.WriteFile(filepath.Join(s.dir, name), text, 0o600))
		s.visit("a", home)
		events := s.read("a")
		events.Subscriptions()
		if !slices.ContainsFunc(events, func(e Event) bool { return e.Kind == Connected && e.Remote == home }) {
			t.Fatalf("got %+v", events)
		}
	})
}
