//go:build unix

package main

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// badSubscribe has the flags 0 where 2 is due.
const badSubscribe = "80 06 00 01 00 01 74 00"

func connect(t *testing.T, addr, id string) *testbed.Client {
	t.Helper()
	return testbed.Connect(t, addr, packet.Connect{Version: packet.V311, CleanStart: true, ClientID: []byte(id)})
}

// fakeSystemd returns a socket for notices, and a function that expects the next one.
func fakeSystemd(t *testing.T) (path string, expect func(prefix string)) {
	dir, err := os.MkdirTemp("", "notify") // t.TempDir can be too long for a socket's name
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(dir)) })
	path = filepath.Join(dir, "socket")
	socket, err := net.ListenPacket("unixgram", path)
	testbed.Must(t, err)
	t.Cleanup(func() { socket.Close() })
	return path, func(prefix string) {
		t.Helper()
		notice := make([]byte, 256)
		testbed.Must(t, socket.SetReadDeadline(time.Now().Add(30*time.Second)))
		n, _, err := socket.ReadFrom(notice)
		if err != nil || !strings.HasPrefix(string(notice[:n]), prefix) {
			t.Fatalf("got the notice %q, %v; want %q", notice[:n], err, prefix)
		}
	}
}

func TestRunFromFlagsUnderSystemd(t *testing.T) {
	t.Parallel()
	socket, expect := fakeSystemd(t)
	broker, addr, state := testbed.StartLenient(t, lenient.Options{}), testbed.Addr(t), t.TempDir()
	wall := testbed.StartProcess(t, []string{addr}, "env", "NOTIFY_SOCKET="+socket, "STATE_DIRECTORY="+state,
		testbed.Binary(t), "run", "--upstream", "mqtt://"+broker.Addr(), "--listen", "mqtt://"+addr)
	expect("READY=1")
	client := connect(t, addr, "meter-1")

	testbed.Must(t, wall.Signal(syscall.SIGHUP))
	expect("RELOADING=1\n")
	expect("READY=1")
	client.Ping()
	client.SendHex(badSubscribe)
	client.ExpectClose()
	client.Raw.Close()

	testbed.Must(t, wall.Signal(syscall.SIGTERM))
	expect("STOPPING=1")
	testbed.Must(t, wall.Wait())
	if log := wall.Log(); !strings.Contains(log, `"check":"subscribe.flags"`) {
		t.Errorf("standard output has no audit record:\n%s", log)
	}
}

func TestReportedExceptionsKeepTheObservedDeviceWorking(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{AcceptBadFlags: true}}).Addr()
	wall := testbed.StartWall(t, broker, "[validation]\nmode = 'observe'")
	subscribe := func(id string) *testbed.Client {
		client := connect(t, wall.Addr, id)
		client.SendHex(badSubscribe)
		return client
	}
	// A CONNECT with wrong flags is judged before its client has been identified.
	connectBadly := func() {
		client := testbed.Dial(t, wall.Addr)
		client.SendHex("12 10 00 04 4d 51 54 54 04 82 00 3c 00 01 61 00 01 75")
		client.Expect(packet.CONNACK)
		client.Ping()
	}
	subscribe("meter-*")
	connectBadly()
	wall.WaitAudit(testbed.Record{"client_id": "a", "would_be": "close"})
	wall.WaitAudit(testbed.Record{"client_id": "meter-*", "would_be": "close"})

	// As logrotate does it.
	rotated := wall.AuditPath + ".1"
	testbed.Must(t, os.Rename(wall.AuditPath, rotated))
	wall.Reload(wall.Config(broker, testbed.Run(t, testbed.Binary(t), "report", "--exceptions", rotated)))

	connectBadly()
	subscribe("meter-*").Expect(packet.SUBACK)
	subscribe("meter-2").ExpectClose()
	wall.WaitAudit(testbed.Record{"client_id": "meter-*", "action": "repair"})
	wall.WaitAudit(testbed.Record{"client_id": "meter-2", "action": "close"})
}
