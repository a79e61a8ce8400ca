package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

// clientsIn returns the client ids of a file's records, joined.
func clientsIn(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	lines, _ := read(string(text))
	var ids string
	for _, line := range lines {
		ids += line.ClientID
	}
	return ids
}

func wantClients(t *testing.T, path, want string) {
	t.Helper()
	if got := clientsIn(t, path); got != want {
		t.Errorf("%s has the records %q, want %q", filepath.Base(path), got, want)
	}
}

func twoLines() int64 { return int64(2 * len(encode("", []entry{{Record: from("0")}})[0])) }

func TestRotationBySize(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder", "audit.jsonl")
	l := open(t, Options{Path: path, MaxSize: twoLines(), MaxFiles: 2})
	for i := range 7 {
		l.Write(from(fmt.Sprint(i)))
	}
	must(t, l.Close())
	wantClients(t, path, "6")
	wantClients(t, path+".1", "45")
	wantClients(t, path+".2", "23")
	if files, _ := filepath.Glob(path + "*"); len(files) != 3 {
		t.Errorf("kept %v", files)
	}
}

func TestFailedRotationLosesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	must(t, os.MkdirAll(filepath.Join(path+".1", "in the way"), 0o700))
	var operational disk
	l := open(t, Options{Path: path, MaxSize: twoLines(), MaxFiles: 1, Logger: zerolog.New(&operational)})
	for i := range 5 {
		l.Write(from(fmt.Sprint(i)))
	}
	must(t, l.Close())
	wantClients(t, path, "01234")
	if !strings.Contains(operational.String(), "cannot rotate") {
		t.Errorf("the operational log is %q", &operational)
	}
}

func TestMovedFileIsReplaced(t *testing.T) {
	reopen := func(l *Log) error {
		l.Reopen()
		return nil
	}
	for name, notice := range map[string]func(*Log) error{"on Reopen": reopen, "unasked": (*Log).Flush} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "audit.jsonl")
			l := open(t, Options{Path: path})
			l.Write(from("a"))
			must(t, l.Flush())
			must(t, os.Rename(path, path+".old"))
			must(t, notice(l))
			l.Write(from("b"))
			must(t, l.Close())
			wantClients(t, path+".old", "a")
			wantClients(t, path, "b")
		})
	}
}

func TestRecordsWaitForAPathThatCannotBeOpened(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	l := open(t, Options{Path: path})
	must(t, os.Remove(path))
	must(t, os.Mkdir(path, 0o700))
	l.Reopen()
	if _, err := Open(Options{Path: path}); err == nil {
		t.Fatal("a folder was opened as the log")
	}
	l.Write(from("a"))
	if l.Flush() == nil || l.Err() == nil {
		t.Fatal("the failure is not reported")
	}
	must(t, os.Remove(path))
	must(t, l.Flush())
	must(t, l.Err())
	wantClients(t, path, "a")
}

func TestLineCutOffByACrashSpoilsNoOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	must(t, os.WriteFile(path, []byte(`{"time":"20`), 0o600))
	l := open(t, Options{Path: path})
	l.Write(from("a"))
	must(t, l.Close())
	wantClients(t, path, "a")
}
