package testbed

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// MosquittoOptions sets mosquitto up. The zero value lets everyone in.
type MosquittoOptions struct {
	Users       map[string]string // passwords by name; if set, no anonymous clients
	Persistence bool              // keep sessions over Stop and Start
	Config      string            // further lines, after those of the listener
}

// Mosquitto is a real mosquitto broker.
type Mosquitto struct {
	*Process
	Addr string
}

// StartMosquitto runs mosquitto, or skips the test as Need does.
func StartMosquitto(t testing.TB, options MosquittoOptions) *Mosquitto {
	t.Helper()
	Need(t, "mosquitto")
	dir, port := t.TempDir(), reservePort(t)
	config := fmt.Sprintf("allow_anonymous %t\npersistence %t\n", len(options.Users) == 0, options.Persistence)
	if len(options.Users) > 0 {
		path := WriteFile(t, dir, "passwords", "")
		for name, password := range options.Users {
			Run(t, "mosquitto_passwd", "-b", path, name, password)
		}
		config += "password_file " + path + "\n"
	}
	child, err := rig.Mosquitto(dir, port, config+options.Config)
	Must(t, err)
	broker := &Mosquitto{Process: supervise(t, child), Addr: port.Addr()}
	broker.Start()
	return broker
}

// Run runs an installed program to its end, requires exit status 0, and returns its output.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, Need(t, program), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// MosquittoPub runs mosquitto_pub against host:port and requires success.
func MosquittoPub(t testing.TB, addr string, args ...string) {
	t.Helper()
	Run(t, "mosquitto_pub", append(hostAndPort(t, addr), args...)...)
}

// MosquittoSub starts mosquitto_sub against host:port and returns once it has
// subscribed. Its Log has each payload on a line, among the debug lines.
func MosquittoSub(t testing.TB, addr string, args ...string) *Process {
	t.Helper()
	// Into a file, mosquitto_sub flushes only after a message.
	command := append([]string{Need(t, "stdbuf"), "-oL", Need(t, "mosquitto_sub"), "-d"}, hostAndPort(t, addr)...)
	subscriber := StartProcess(t, nil, append(command, args...)...)
	subscriber.WaitLog("received SUBACK")
	return subscriber
}

func hostAndPort(t testing.TB, addr string) []string {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	Must(t, err)
	return []string{"-h", host, "-p", port}
}
