package testbed

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Aedes is a real aedes broker with its default limits. It speaks MQTT 3.x.
type Aedes struct {
	Addr string

	t             testing.TB
	process       *Process
	passwordsPath string
	stateChanges  int
}

// StartAedes runs the aedes that `make tools` installs, or skips the test as
// Need does. Only the given users get in.
func StartAedes(t testing.TB, passwords map[string]string) *Aedes {
	t.Helper()
	program, port := Need(t, "aedes-broker"), reservePort(t)
	a := &Aedes{Addr: port.Addr(), t: t, passwordsPath: filepath.Join(t.TempDir(), "passwords.json")}
	a.SetPasswords(passwords)
	a.process = StartProcess(t, nil, program, strconv.Itoa(port.Number), a.passwordsPath)
	a.awaitState("up")
	return a
}

// Crash closes all of the broker's sockets, and loses its state.
func (a *Aedes) Crash() { a.toggle("down") }

// Start brings an empty broker back after Crash.
func (a *Aedes) Start() { a.toggle("up") }

func (a *Aedes) toggle(state string) {
	Must(a.t, a.process.Signal(syscall.SIGHUP))
	a.awaitState(state)
}

func (a *Aedes) awaitState(state string) {
	a.stateChanges++
	Eventually(a.t, "aedes to be "+state, func() bool {
		changes := strings.Split(a.process.Log(), "state: ")
		return len(changes) > a.stateChanges && strings.HasPrefix(changes[a.stateChanges], state)
	})
}

// SetPasswords replaces the passwords, by user name, for later logins.
func (a *Aedes) SetPasswords(passwords map[string]string) {
	t := a.t
	t.Helper()
	text, err := json.Marshal(passwords)
	Must(t, err)
	// A login must never read half a file.
	Must(t, os.Rename(WriteFile(t, filepath.Dir(a.passwordsPath), "next.json", string(text)), a.passwordsPath))
}

// ProtocolLevels returns, sorted, the levels that CONNECTs have had so far, refused
// ones too. That of a bridge has its top bit set.
func (a *Aedes) ProtocolLevels() (levels []int) {
	a.t.Helper()
	for line := range strings.Lines(a.process.Log()) {
		if text, ok := strings.CutPrefix(line, "protocol level: "); ok {
			level, err := strconv.Atoi(strings.TrimSpace(text))
			Must(a.t, err)
			levels = append(levels, level)
		}
	}
	slices.Sort(levels)
	return slices.Compact(levels)
}
