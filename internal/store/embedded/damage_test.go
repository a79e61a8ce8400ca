package embedded

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// image is the files of a store's folder, but for the lock.
type image map[string][]byte

func readImage(t *testing.T, dir string) image {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testbed.Must(t, err)
	files := image{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if entry.Name() != "LOCK" && !errors.Is(err, os.ErrNotExist) {
			testbed.Must(t, err)
			files[entry.Name()] = content
		}
	}
	return files
}

// edited writes a copy of the image in which change has been applied to the
// files that match a pattern. A file that becomes nil is left out.
func (files image) edited(t *testing.T, pattern string, change func([]byte) []byte) string {
	t.Helper()
	dir, matched := t.TempDir(), false
	for name, content := range files {
		if match, _ := filepath.Match(pattern, name); match {
			content, matched = change(bytes.Clone(content)), true
		}
		if content != nil {
			testbed.WriteFile(t, dir, name, string(content))
		}
	}
	if !matched {
		t.Fatalf("no file matches %s", pattern)
	}
	return dir
}

const imageMessages = 200

// killedImage is what a killed process leaves: half the messages in tables, half in the log.
func killedImage(t *testing.T) image {
	t.Helper()
	dir := t.TempDir()
	d := mustOpen(t, nil, dir)
	queues := storetest.NewQueues(d, 1, 1000)
	for queues.Len() < imageMessages {
		// One table goes down a level at once, so that no compaction runs while the files are read.
		switch db := d.Store.(*Store).db; queues.Len() {
		case imageMessages / 4:
			testbed.Must(t, db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
		case imageMessages / 2:
			testbed.Must(t, db.Flush())
		}
		testbed.Must(t, queues.Step(10, 0))
	}
	// Pebble keeps flushed logs until it reuses them, and they would mend a damaged manifest.
	files := readImage(t, dir)
	logs := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return filepath.Ext(name) != ".log" })
	for _, flushed := range logs[:len(logs)-1] {
		delete(files, flushed)
	}
	return files
}

func lose([]byte) []byte { return nil }

func halve(b []byte) []byte { return b[:len(b)/2] }

func flipAt(percent int) func([]byte) []byte {
	return func(b []byte) []byte {
		b[len(b)*percent/100] ^= 0xff
		return b
	}
}

func TestDamageIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	files := killedImage(t)
	for _, c := range []struct {
		name, pattern string
		change        func([]byte) []byte
	}{
		{"manifest lost", "MANIFEST-*", lose},
		{"manifest cut", "MANIFEST-*", halve},
		{"manifest's end altered", "MANIFEST-*", flipAt(95)},
		{"manifest's marker lost", "marker.manifest.*", lose},
		{"format marker lost", "marker.format-version.*", lose},
		{"table lost", "*.sst", lose},
		{"table cut", "*.sst", halve},
		{"log lost", "*.log", lose},
		{"log cut", "*.log", halve},
		{"log's middle altered", "*.log", flipAt(30)},
		{"log's last block altered", "*.log", flipAt(99)},
		{"all but the tables lost", "*[^t]", lose},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			dir := files.edited(t, c.pattern, c.change)
			before := readImage(t, dir)
			s, err := Open(dir, Options{})
			if err == nil {
				defer s.Close()
				t.Fatalf("it opened, with %d of %d messages", len(storetest.Driver{T: t, Store: s}.Rows(1, store.ToDevice)), imageMessages)
			}
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), dir) || strings.Contains(err.Error(), "\n") {
				t.Fatalf("got %v", err)
			}
			if !maps.EqualFunc(readImage(t, dir), before, bytes.Equal) {
				t.Error("the attempt changed the files")
			}
		})
	}
}

func TestHarmlessDamageOpens(t *testing.T) {
	t.Parallel()
	files := killedImage(t)
	for pattern, change := range map[string]func([]byte) []byte{
		"*.log":     func(b []byte) []byte { return append(b, "the start of a commit that was never acknowledged"...) },
		witnessFile: flipAt(0),
		ballastFile: lose,
	} {
		d := mustOpen(t, nil, files.edited(t, pattern, change))
		if got := len(d.Rows(d.Peek("device-0").Session, store.ToDevice)); got != imageMessages {
			t.Errorf("%s: %d messages are left", pattern, got)
		}
	}
}

func TestTheOperatorCanAcceptALoss(t *testing.T) {
	t.Parallel()
	dir := killedImage(t).edited(t, "*.log", lose)
	_, err := Open(dir, Options{})
	witness := filepath.Join(dir, witnessFile)
	if err == nil || !strings.Contains(err.Error(), "the last 10 of its 20 commits are missing") || !strings.Contains(err.Error(), witness) {
		t.Fatalf("got %v", err)
	}
	testbed.Must(t, os.Remove(witness))
	d := mustOpen(t, nil, dir)
	if got := len(d.Rows(d.Peek("device-0").Session, store.ToDevice)); got != imageMessages/2 {
		t.Errorf("%d messages are left", got)
	}
}

func TestACorruptBlockFailsItsReadOnly(t *testing.T) {
	t.Parallel()
	d := mustOpen(t, nil, killedImage(t).edited(t, "*.sst", func(table []byte) []byte {
		if hasMessages := len(table) > 10_000; hasMessages {
			return flipAt(50)(table)
		}
		return table
	}))
	_, err := d.Store.Read(t.Context(), d.Peek("device-0").Session, store.Range{Table: store.ToDevice, MaxEntries: imageMessages, MaxBytes: 1 << 20})
	if !pebble.IsCorruptionError(err) {
		t.Errorf("got %v", err)
	}
	d.Write(d.Acquire("other").Claim, storetest.Put(store.ToDevice, 1, "works"))
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	refused := func(dir string, options Options, want string) {
		t.Helper()
		if _, err := Open(dir, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	dir := t.TempDir()
	refused(dir, Options{MustExist: true}, "there is no store in "+dir)
	refused(filepath.Join(testbed.WriteFile(t, t.TempDir(), "file", ""), "store"), Options{}, "cannot create the store's folder")

	s := mustOpen(t, nil, dir).Store.(*Store)
	refused(dir, Options{}, archive.ErrInUse.Error())
	testbed.Must(t, s.db.Set(versionKey, number(formatVersion+1), pebble.Sync))
	testbed.Must(t, s.Close())
	refused(dir, Options{}, "has format 3, and this mqttwall reads format 2")
}

func TestAnInterruptedLoadIsNoStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	loader, err := Load(t.Context(), dir, Options{})
	testbed.Must(t, err)
	testbed.Must(t, loader.Put(t.Context(), archive.Record{Kind: archive.Session, Session: 1, Name: "half"}))
	testbed.Must(t, loader.flush(t.Context()))
	killed := readImage(t, dir).edited(t, loadingMark, bytes.Clone)
	testbed.Must(t, loader.Close())
	if left := readImage(t, dir); len(left) > 0 {
		t.Errorf("a failed load left %d files", len(left))
	}

	if _, err := Open(killed, Options{}); !errors.Is(err, errHalfLoaded) {
		t.Fatalf("got %v", err)
	}
	loader, err = Load(t.Context(), killed, Options{})
	testbed.Must(t, err)
	testbed.Must(t, errors.Join(loader.Finish(t.Context()), loader.Close()))
	if sessions := mustOpen(t, nil, killed).AcquireUnclaimed(1); len(sessions) > 0 {
		t.Errorf("the first attempt left %v", sessions)
	}
}
