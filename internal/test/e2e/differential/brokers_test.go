package differential_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
)

var (
	brokerCommand = flag.String("broker", "", "run only against this shell `command`, which must listen on 127.0.0.1:$PORT and let everyone in")
	brokerLacks   []feature
)

func init() {
	flag.Func("broker-lacks", "the `features` that -broker lacks, with commas: 3.1, 5.0, shared", func(list string) error {
		for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
			if !slices.Contains([]feature{mqtt31, mqtt5, sharedSubscriptions}, feature(name)) {
				return fmt.Errorf("there is no feature %q", name)
			}
			brokerLacks = append(brokerLacks, feature(name))
		}
		return nil
	})
}

type feature string

const (
	mqtt31              feature = "3.1"
	mqtt5               feature = "5.0"
	sharedSubscriptions feature = "shared"
	passwordCheck       feature = "passwords"
)

type brokerKind struct {
	name  string
	lacks []feature
	// skipsAbsentMembers says that a shared subscription's messages go only to its connected members.
	skipsAbsentMembers bool
	// neverOverflows says that it keeps any number of messages for a connected subscriber.
	neverOverflows bool
	start          func(t *testing.T, passwords map[string]string) broker
}

// broker is a running broker with its default limits.
type broker interface {
	addr() string
	// stop with keepState lets the broker save what it can. Otherwise it crashes and loses all.
	stop(keepState bool)
	start()
	// setPasswords returns once they apply.
	setPasswords(map[string]string)
}

var mosquitto = brokerKind{name: "mosquitto", start: startMosquitto}

var builtInBrokers = []brokerKind{
	mosquitto,
	{name: "aedes", neverOverflows: true, lacks: []feature{mqtt5, sharedSubscriptions}, start: startAedes},
	{name: "lenient", neverOverflows: true, lacks: []feature{mqtt31}, skipsAbsentMembers: true, start: startLenient},
}

func brokerKinds() []brokerKind {
	if *brokerCommand != "" {
		return []brokerKind{{name: "command", lacks: append([]feature{passwordCheck}, brokerLacks...), start: startCommand}}
	}
	return builtInBrokers
}

const mosquittoRuns = " running\n"

type mosquittoBroker struct {
	t             *testing.T
	process       *testbed.Mosquitto
	passwordsPath string
}

func startMosquitto(t *testing.T, passwords map[string]string) broker {
	b := &mosquittoBroker{t: t, passwordsPath: filepath.Join(t.TempDir(), "passwords")}
	b.writePasswords(passwords)
	b.process = testbed.StartMosquitto(t, testbed.MosquittoOptions{Persistence: true, Config: "password_file " + b.passwordsPath})
	b.process.WaitLog(mosquittoRuns)
	return b
}

func (b *mosquittoBroker) addr() string { return b.process.Addr }

// start reads the log, which costs far less than polling the kernel's table of sockets.
func (b *mosquittoBroker) start() {
	starts := func() int { return strings.Count(b.process.Log(), mosquittoRuns) }
	before := starts()
	b.process.Listens = nil
	b.process.Start()
	testbed.Eventually(b.t, "mosquitto to run", func() bool { return starts() > before })
}

func (b *mosquittoBroker) stop(keepState bool) {
	if keepState {
		b.process.Stop()
		return
	}
	b.process.Kill()
	if err := os.Remove(filepath.Join(b.process.Dir, "mosquitto.db")); !errors.Is(err, fs.ErrNotExist) {
		testbed.Must(b.t, err)
	}
}

func (b *mosquittoBroker) writePasswords(passwords map[string]string) {
	var lines strings.Builder
	for name, password := range passwords {
		fmt.Fprintf(&lines, "%s:%s\n", name, password)
	}
	testbed.Must(b.t, os.WriteFile(b.passwordsPath, []byte(lines.String()), 0o600))
	testbed.Run(b.t, "mosquitto_passwd", "-U", b.passwordsPath)
}

// setPasswords restarts the broker. After a SIGHUP that changes the password of
// an absent client, mosquitto 2.0.11 uses freed memory, and at times crashes.
func (b *mosquittoBroker) setPasswords(passwords map[string]string) {
	b.writePasswords(passwords)
	if b.process.Running() {
		b.stop(true)
		b.start()
	}
}

type aedesBroker struct{ *testbed.Aedes }

func startAedes(t *testing.T, passwords map[string]string) broker {
	return aedesBroker{testbed.StartAedes(t, passwords)}
}

func (b aedesBroker) addr() string                             { return b.Addr }
func (b aedesBroker) start()                                   { b.Start() }
func (b aedesBroker) stop(bool)                                { b.Crash() }
func (b aedesBroker) setPasswords(passwords map[string]string) { b.SetPasswords(passwords) }

type lenientBroker struct {
	t      *testing.T
	server *lenient.Server
	state  lenient.Snapshot
}

func startLenient(t *testing.T, passwords map[string]string) broker {
	faults := lenient.WolfMQTT()
	faults.DeadShares, faults.ShareAmongConnected = false, true
	return &lenientBroker{t: t, server: testbed.StartLenient(t, lenient.Options{Faults: faults, Users: passwords})}
}

func (b *lenientBroker) addr() string { return b.server.Addr() }
func (b *lenientBroker) start()       { testbed.Must(b.t, b.server.Start(b.state)) }

func (b *lenientBroker) stop(keepState bool) {
	if b.state = b.server.Stop(); !keepState {
		b.state = lenient.Snapshot{}
	}
}

func (b *lenientBroker) setPasswords(passwords map[string]string) {
	b.server.Change(func(o *lenient.Options) { o.Users = passwords })
}

// commandBroker is the broker of -broker. It runs in a folder of its own, which a crash empties.
type commandBroker struct {
	t            *testing.T
	process      *testbed.Process
	address, dir string
}

func startCommand(t *testing.T, _ map[string]string) broker {
	b := commandBroker{t: t, address: testbed.Addr(t), dir: t.TempDir()}
	_, port, err := net.SplitHostPort(b.address)
	testbed.Must(t, err)
	b.process = testbed.StartProcess(t, []string{b.address}, "sh", "-c", `cd "$1" && export PORT=$2 && exec `+*brokerCommand, "sh", b.dir, port)
	return b
}

func (b commandBroker) addr() string                   { return b.address }
func (b commandBroker) start()                         { b.process.Start() }
func (b commandBroker) setPasswords(map[string]string) {}

func (b commandBroker) stop(keepState bool) {
	if keepState {
		testbed.Must(b.t, b.process.Signal(syscall.SIGTERM))
		testbed.Eventually(b.t, "the broker to stop", func() bool { return !b.process.Running() })
		return
	}
	b.process.Kill()
	testbed.Must(b.t, errors.Join(os.RemoveAll(b.dir), os.Mkdir(b.dir, 0o700)))
}
