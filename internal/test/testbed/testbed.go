// Package testbed gives tests real parts on loopback: the built binary, brokers,
// clients and a network that can be cut. All of it ends with the test, and a
// failed test prints the logs of its processes.
package testbed

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// Patience bounds every wait for the next step.
const Patience = rig.Patience

// Need returns the path of a program. If it is not installed the test is
// skipped, or fails when MQTTWALL_TEST_STRICT is 1.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := rig.LookPath(program)
	if err == nil {
		return path
	}
	if os.Getenv("MQTTWALL_TEST_STRICT") == "1" {
		t.Fatalf("%s is not installed, and MQTTWALL_TEST_STRICT forbids skipping", program)
	}
	t.Skipf("%s is not installed", program)
	return ""
}

// Eventually waits until condition holds, and fails the test if it does not.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !rig.Poll(context.Background(), condition) {
		t.Fatalf("waited %s in vain for %s", Patience, what)
	}
}

// Dwindles waits until nothing is left. It is for bulk work, whose pace depends on the machine: it
// fails the test only if the count stands still.
func Dwindles(t testing.TB, what string, left func() int) {
	t.Helper()
	for least := left(); least > 0; {
		var now int
		if !rig.Poll(context.Background(), func() bool { now = left(); return now < least }) {
			t.Fatalf("%d %s were left, and none went in %s", now, what, Patience)
		}
		least = now
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Binary returns the path of the mqttwall program.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := rig.Binary()
	Must(t, err)
	return path
}

// Addr reserves a loopback host:port for the length of the test. A server can
// leave it and come back.
func Addr(t testing.TB) string {
	t.Helper()
	return reservePort(t).Addr()
}

func reservePort(t testing.TB) *rig.Port {
	t.Helper()
	port, err := rig.ReservePort()
	Must(t, err)
	t.Cleanup(port.Free)
	return port
}

// WriteFile writes text to a file of mode 0600 in dir and returns its path.
func WriteFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Forward starts a TCP forwarder to target that the test can cut or freeze.
func Forward(t testing.TB, target string) *rig.Forwarder {
	t.Helper()
	forwarder, err := rig.Forward(target, nil)
	Must(t, err)
	t.Cleanup(forwarder.Close)
	return forwarder
}
