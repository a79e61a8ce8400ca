package testbed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// Wall is the mqttwall binary, run in a folder of its own (Dir).
type Wall struct {
	*Process
	Addr       string // reserved for its first listener
	ConfigPath string
	AuditPath  string
}

// StartWall runs mqttwall with one plain listener in front of the broker at
// host:port. See Config for extra.
func StartWall(t testing.TB, broker, extra string) *Wall {
	t.Helper()
	w := NewWall(t)
	w.Configure(w.Config(broker, extra))
	w.Start()
	return w
}

// NewWall prepares mqttwall for a test that writes the whole config: call
// Configure, add further listeners' addresses to Listens, then Start.
func NewWall(t testing.TB) *Wall {
	t.Helper()
	dir := t.TempDir()
	w := &Wall{Addr: Addr(t), ConfigPath: filepath.Join(dir, "mqttwall.toml"), AuditPath: filepath.Join(dir, "audit.jsonl")}
	w.Process = supervise(t, &rig.Process{
		Command: []string{Binary(t), "run", "--config", w.ConfigPath},
		Dir:     dir,
		LogPath: filepath.Join(dir, "mqttwall.log"),
		Listens: []string{w.Addr},
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("audit log:\n%s", tail(string(w.auditLines())))
		}
	})
	return w
}

// Config returns a config with one plain listener and one upstream. extra comes
// last, so keys ahead of its first table header belong to the upstream.
func (w *Wall) Config(broker, extra string) string {
	return fmt.Sprintf("[[listener]]\nurl = \"mqtt://%s\"\n\n[[upstream]]\nurl = \"mqtt://%s\"\n%s\n", w.Addr, broker, extra)
}

// Configure writes the config file, adding data_dir and [audit] unless it has them.
func (w *Wall) Configure(config string) {
	w.t.Helper()
	if !strings.Contains(config, "data_dir") {
		config = "data_dir = \"data\"\n" + config
	}
	if !strings.Contains(config, "[audit]") {
		config += "\n[audit]\npath = \"audit.jsonl\"\n"
	}
	Must(w.t, os.WriteFile(w.ConfigPath, []byte(config), 0o600))
}

// Reload writes the config, sends SIGHUP, and waits until mqttwall has logged
// the outcome, good or bad.
func (w *Wall) Reload(config string) {
	w.t.Helper()
	w.Configure(config)
	before := len(w.Log())
	Must(w.t, w.Signal(syscall.SIGHUP))
	Eventually(w.t, "the reload", func() bool { return strings.Contains(w.Log()[before:], "reload") })
}

// Do runs a command of mqttwall with the wall's config, requires success, and returns its output.
func (w *Wall) Do(args ...string) string {
	w.t.Helper()
	return Run(w.t, Binary(w.t), append(args, "--config", w.ConfigPath)...)
}

// Trouble returns the output of mqttwall status, which must fail.
func (w *Wall) Trouble() string {
	w.t.Helper()
	output, err := exec.CommandContext(w.t.Context(), Binary(w.t), "status", "--config", w.ConfigPath).CombinedOutput()
	if err == nil {
		w.t.Errorf("status exits with 0:\n%s", output)
	}
	return string(output)
}

// Record is one line of the audit log. Fields that are not strings are in their JSON form.
type Record map[string]string

// Has reports whether the record has every field of want.
func (r Record) Has(want Record) bool {
	for key, value := range want {
		if r[key] != value {
			return false
		}
	}
	return true
}

// Audit returns the records so far that have every field of want; nil gives all.
func (w *Wall) Audit(want Record) []Record {
	w.t.Helper()
	var records []Record
	for line := range bytes.Lines(w.auditLines()) {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(line, &fields); err != nil {
			w.t.Fatalf("audit line %q: %v", line, err)
		}
		record := Record{}
		for key, raw := range fields {
			var text string
			if json.Unmarshal(raw, &text) != nil {
				text = string(raw)
			}
			record[key] = text
		}
		records = append(records, record)
	}
	return slices.DeleteFunc(records, func(r Record) bool { return !r.Has(want) })
}

// WaitAudit waits for a record that has every field of want, and returns the first.
func (w *Wall) WaitAudit(want Record) Record {
	w.t.Helper()
	var found []Record
	Eventually(w.t, fmt.Sprint("an audit record with ", want), func() bool {
		found = w.Audit(want)
		return len(found) > 0
	})
	return found[0]
}

// auditLines leaves out a last line that is still being written.
func (w *Wall) auditLines() []byte {
	w.t.Helper()
	text, err := os.ReadFile(w.AuditPath)
	if !errors.Is(err, fs.ErrNotExist) {
		Must(w.t, err)
	}
	return text[:bytes.LastIndexByte(text, '\n')+1]
}
