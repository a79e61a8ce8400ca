package postgres

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func wantRefusal(t *testing.T, options Options, want string) error {
	t.Helper()
	_, err := Open(t.Context(), options)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want %q", err, want)
	}
	return err
}

// Each node has its own folder, so only the one that comes first may make a key.
func firstNodesRace(t *testing.T, options Options) {
	errs := make([]error, 3)
	dir := t.TempDir()
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() {
			own := options
			own.KeyFile = filepath.Join(dir, string(rune('a'+i)))
			var s *Store
			if s, errs[i] = Open(t.Context(), own); errs[i] == nil {
				errs[i] = s.Close()
			}
		})
	}
	group.Wait()
	keys, err := os.ReadDir(dir)
	testbed.Must(t, err)
	if all := errors.Join(errs...); len(keys) != 1 || all == nil || strings.Count(all.Error(), "is missing; copy it") != 2 {
		t.Fatalf("%d keys were made: %v", len(keys), all)
	}
}

func refusals(t *testing.T, options Options) {
	_, s := join(t, options)
	other := options
	other.KeyFile = filepath.Join(t.TempDir(), "other.key")
	_ = wantRefusal(t, other, s.Key().Fingerprint()+", and the key file "+other.KeyFile+" is missing")
	if _, err := os.Stat(other.KeyFile); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a second key was made: %v", err)
	}
	testbed.Must(t, seal.New().Save(other.KeyFile))
	_ = wantRefusal(t, other, "all nodes need the same key file")

	wrong := options
	wrong.Password = "hunter2"
	badURL := Options{URL: "postgres://user:hunter2@127.0.0.1:port/db"}
	away := Options{URL: "postgres://user:hunter2@" + testbed.Addr(t) + "/db"}
	all := errors.Join(wantRefusal(t, wrong, "password authentication failed"),
		wantRefusal(t, badURL, "not a valid PostgreSQL URL"), wantRefusal(t, away, "connection refused"))
	if strings.Contains(all.Error(), "hunter2") {
		t.Errorf("the password is shown: %v", all)
	}

	exec(t, options, `UPDATE mqttwall_meta SET version = 3`)
	_ = wantRefusal(t, options, "has version 3, and this mqttwall knows version 2; use a newer mqttwall")
	if err := Survey(t.Context(), options, nil); err == nil || !strings.Contains(err.Error(), "has version 3") {
		t.Errorf("the survey gave %v", err)
	}
}

// The test vacuums in place of autovacuum, whose pace BenchmarkChurn shows.
func churnReusesSpace(t *testing.T, options Options) {
	d, s := join(t, options)
	queues := storetest.NewQueues(d, 10, 100)
	var sizes []int64
	for range 12 {
		for range 10 {
			testbed.Must(t, queues.Step(20, queues.Len()))
		}
		exec(t, options, `VACUUM mqttwall_rows`)
		testbed.Must(t, s.measure(t.Context()))
		sizes = append(sizes, s.Space().Used)
	}
	if last := sizes[len(sizes)-1]; last > 3*sizes[1] {
		t.Errorf("the tables grew: %v", sizes)
	}
}
