//go:build unix

package operate_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// offenders is how many clients with long ids it takes to write several times what a pipe holds.
const offenders = 400

// startPiped starts a node whose audit log goes to standard output, with a shell's redirection to "pipe".
// It returns the end of that pipe, which the test reads or does not.
func startPiped(t *testing.T, redirection string) (*node, *os.File) {
	t.Helper()
	n := newNode(t, startBroker(t))
	path := filepath.Join(n.Dir, "pipe")
	testbed.Must(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	testbed.Must(t, err)
	t.Cleanup(func() { pipe.Close() })
	n.Command = append([]string{"sh", "-c", `exec "$@" ` + redirection, "sh"}, n.Command...)
	n.Configure(n.config("[audit]"))
	n.start()
	return n, pipe
}

func (n *node) violateOften() {
	n.t.Helper()
	for i := range offenders {
		n.violate(fmt.Sprintf("%0250d", i))
	}
}

// logged sums up the lines of either log.
type logged struct {
	clients           map[string]bool // that a violation's record names
	spilled, saidLost int
}

func (l *logged) read(from io.Reader) {
	type record struct {
		Event    string
		ClientID string `json:"client_id"`
	}
	if l.clients == nil {
		l.clients = map[string]bool{}
	}
	for lines := bufio.NewScanner(from); lines.Scan(); {
		var line struct {
			record
			Record  *record
			Records int
		}
		if json.Unmarshal(lines.Bytes(), &line) != nil {
			continue // the count of clients shows if that mattered
		}
		l.saidLost += line.Records
		if line.Record != nil {
			l.spilled, line.record = l.spilled+1, *line.Record
		}
		if line.Event == "violation" {
			l.clients[line.ClientID] = true
		}
	}
}

// operate does what an operator and a monitor do, each of which writes to a log or asks after one.
func (n *node) operate() {
	n.t.Helper()
	n.run("reload")
	n.run("blocks", "add", "client_id", "stolen")
	n.awaitMetrics("active_blocks 1", fmt.Sprintf(`audit_events_total{event="violation"} %d`, offenders))
	if status, _ := n.request(http.MethodGet, "/readyz", ""); status != http.StatusOK && status != http.StatusServiceUnavailable {
		n.t.Errorf("/readyz gave %d", status)
	}
}

func TestUnreadAuditOutputFailsNoReloadAndLosesNoRecordAtAStop(t *testing.T) {
	t.Parallel()
	n, pipe := startPiped(t, ">pipe")
	n.violateOften()
	n.operate()
	n.Stop()
	if strings.Contains(n.Log(), "cannot reopen") {
		t.Error("the reload waited for the audit output until it gave up")
	}
	var got logged
	got.read(pipe)
	got.read(strings.NewReader(n.Log()))
	if len(got.clients) != offenders || got.spilled == 0 || got.saidLost != got.spilled {
		t.Errorf("the logs name %d of %d clients; the operational one announces %d records and has %d",
			len(got.clients), offenders, got.saidLost, got.spilled)
	}
}

func TestNodeWorksAndStopsWithBothLogsUnread(t *testing.T) {
	t.Parallel()
	n, _ := startPiped(t, ">pipe 2>&1")
	n.violateOften()
	n.operate()
	n.Stop()
}

func TestLogLinesLostToAReaderThatLeftAreCounted(t *testing.T) {
	t.Parallel()
	n, pipe := startPiped(t, "2>pipe")
	n.awaitMetrics("log_dropped_lines_total 0")
	testbed.Must(t, pipe.Close())
	n.run("reload")
	n.awaitMetrics(`log_dropped_lines_total [1-9]\d*`)
	n.Stop()
}

type slowReader struct{ from io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(10 * time.Millisecond)
	return r.from.Read(p[:min(len(p), 4096)])
}

func TestSlowReaderGetsEveryRecordAtAStop(t *testing.T) {
	t.Parallel()
	n, pipe := startPiped(t, ">pipe")
	n.violateOften()
	// One read makes room for a write, so the output is not stalled at the signal however long the above took.
	first := make([]byte, 8192)
	_, err := io.ReadFull(pipe, first)
	testbed.Must(t, err)
	testbed.Must(t, n.Signal(syscall.SIGTERM))
	var got logged
	got.read(io.MultiReader(bytes.NewReader(first), slowReader{pipe}))
	testbed.Must(t, n.Wait())
	if len(got.clients) != offenders || strings.Contains(n.Log(), "not written") {
		t.Errorf("the reader got the records of %d of %d clients", len(got.clients), offenders)
	}
}
