package testbed

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// Process is a child program whose failures fail the test.
type Process struct {
	*rig.Process
	t testing.TB
}

// StartProcess runs a command and waits until it listens on the given addresses.
func StartProcess(t testing.TB, listens []string, command ...string) *Process {
	t.Helper()
	dir := t.TempDir()
	p := supervise(t, &rig.Process{Command: command, Dir: dir, LogPath: filepath.Join(dir, "output.log"), Listens: listens})
	p.Start()
	return p
}

func supervise(t testing.TB, child *rig.Process) *Process {
	t.Cleanup(func() {
		child.Kill()
		log := child.Log()
		if strings.Contains(log, "WARNING: DATA RACE") {
			t.Errorf("%s reported a data race", child.Name())
		}
		if t.Failed() {
			t.Logf("output of %s:\n%s", child.Name(), tail(log))
		}
	})
	return &Process{Process: child, t: t}
}

func tail(text string) string {
	const limit = 16 << 10
	if len(text) <= limit {
		return text
	}
	return "[...]" + text[len(text)-limit:]
}

// Start runs the program, at first or after Stop or Kill, and waits until it listens.
func (p *Process) Start() {
	p.t.Helper()
	Must(p.t, p.Process.Start())
}

// Stop sends SIGTERM and requires exit status 0.
func (p *Process) Stop() {
	p.t.Helper()
	if err := p.Process.Stop(); err != nil {
		p.t.Fatalf("stop %s: %v", p.Name(), err)
	}
}

// Restart is Stop, then Start.
func (p *Process) Restart() {
	p.t.Helper()
	p.Stop()
	p.Start()
}

// WaitLog waits until the program has printed text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, p.Name()+" to print "+strconv.Quote(text), func() bool { return strings.Contains(p.Log(), text) })
}
