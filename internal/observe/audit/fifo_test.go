//go:build unix

package audit

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
)

// openUnreadFIFO returns a log, with one record, on a FIFO that no one has opened.
func openUnreadFIFO(t *testing.T, operational io.Writer) (l *Log, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "audit")
	must(t, syscall.Mkfifo(path, 0o600))
	l = open(t, Options{Path: path, Logger: zerolog.New(operational)})
	if !errors.Is(l.Err(), errStalled) {
		t.Errorf("Err is %v", l.Err())
	}
	l.Write(from("a"))
	return l, path
}

func TestFIFOThatIsNeverReadHoldsUpNothing(t *testing.T) {
	t.Parallel()
	var operational disk
	l, _ := openUnreadFIFO(t, &operational)
	l.Reopen()
	err := l.Close()
	if said, kept := spilled(t, operational.String()); err == nil || said != 1 || kept != 1 {
		t.Errorf("Close gave %v, and the operational log has %q", err, &operational)
	}
}

func TestLateReaderOfAFIFOGetsAllAndOutlastsAReopen(t *testing.T) {
	t.Parallel()
	l, path := openUnreadFIFO(t, io.Discard)
	fifo, err := os.Open(path)
	must(t, err)
	defer fifo.Close()
	reader := bufio.NewReader(fifo)
	first, err := reader.ReadString('\n')
	must(t, err)
	must(t, l.Flush())
	handle := l.out.(*file).handle
	l.Reopen()
	l.Write(from("b"))
	must(t, errors.Join(l.Flush(), l.Err()))
	if _, err := handle.Stat(); err != nil {
		t.Errorf("the FIFO was closed, which ends its reader: %v", err)
	}
	must(t, l.Close())
	rest, err := io.ReadAll(reader)
	if _, total := read(first + string(rest)); total != 2 || err != nil {
		t.Errorf("%d of 2 records, error %v", total, err)
	}
}
