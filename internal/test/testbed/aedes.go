package testbed

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Aedes is a real aedes broker with its default limits. It speaks MQTT 3.x, and
// keeps nothing over a restart.
type Aedes struct {
	*Process
	Addr string

	passwordsPath string
	starts        int
}

// StartAedes runs the aedes that `make tools` installs, or skips the test as
// Need does. Only the given users get in.
func StartAedes(t testing.TB, passwords map[string]string) *Aedes {
	t.Helper()
	program, port := Need(t, "aedes-broker"), reservePort(t)
	broker := &Aedes{Addr: port.Addr(), passwordsPath: filepath.Join(t.TempDir(), "passwords.json")}
	broker.SetPasswords(t, passwords)
	broker.Process = StartProcess(t, nil, program, strconv.Itoa(port.Number), broker.passwordsPath)
	broker.awaitListening()
	return broker
}

// Start runs the broker again after Kill, and waits until it listens.
func (a *Aedes) Start() {
	a.t.Helper()
	a.Process.Start()
	a.awaitListening()
}

// awaitListening reads the log, as polling the kernel's socket table for the
// length of node's start costs as much as that start.
func (a *Aedes) awaitListening() {
	a.t.Helper()
	a.starts++
	Eventually(a.t, "aedes to listen", func() bool { return strings.Count(a.Log(), "listening\n") >= a.starts })
}

// SetPasswords replaces the passwords, by user name, for later logins.
func (a *Aedes) SetPasswords(t testing.TB, passwords map[string]string) {
	t.Helper()
	text, err := json.Marshal(passwords)
	Must(t, err)
	// A login must never read half a file.
	Must(t, os.Rename(WriteFile(t, filepath.Dir(a.passwordsPath), "next.json", string(text)), a.passwordsPath))
}
