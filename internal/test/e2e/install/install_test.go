//go:build linux

package install_test

import (
	"debug/buildinfo"
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestInstall(t *testing.T) {
	tools := filepath.Dir(filepath.Dir(testbed.Need(t, "nfpm")))
	for _, program := range []string{"git", "make", "dpkg-deb"} {
		testbed.Need(t, program)
	}
	clone, dist, bin := cloneRelease(t), t.TempDir(), publicDir(t)

	run(t, clone, "make", "--old-file=nfpm", "dist", "TOOLS="+tools, "DIST="+dist, "PLATFORMS=linux/"+runtime.GOARCH, "FORMATS=deb")
	// With the compiler's settings of make dist, the build cache has every package already.
	run(t, clone, "env", "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-trimpath", "-buildvcs=auto", "./cmd/mqttwall")
	testbed.Must(t, os.RemoveAll(clone))

	t.Run("package", func(t *testing.T) {
		t.Parallel()
		run(t, dist, "sha256sum", "--check", "SHA256SUMS")
		deb, root := filepath.Join(dist, "mqttwall_"+tag[1:]+"_"+runtime.GOARCH+".deb"), publicDir(t)
		run(t, root, "dpkg-deb", "--extract", deb, ".")
		requireText(t, "conffiles", run(t, root, "dpkg-deb", "--info", deb, "conffiles"), "/etc/mqttwall/mqttwall.toml\n")
		checkContents(t, root)
		runAsService(t, root)
	})
	t.Run("git", func(t *testing.T) {
		t.Parallel()
		run(t, bin, "chmod", "a+rx", "mqttwall") // whatever the umask
		runFromFlags(t, filepath.Join(bin, "mqttwall"))
	})
}

func checkContents(t *testing.T, root string) {
	binary := filepath.Join(root, "usr/bin/mqttwall")
	program, err := elf.Open(binary)
	testbed.Must(t, err)
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}

	info, err := buildinfo.ReadFile(binary)
	testbed.Must(t, err)
	licences := []string{"Apache License", "======== Go "}
	for _, module := range info.Deps {
		licences = append(licences, "======== "+module.Path+"@"+module.Version+"/")
	}
	requireText(t, "the copyright file", read(t, root, "usr/share/doc/mqttwall/copyright"), licences...)
	requireText(t, "the alert rules", read(t, root, "usr/share/mqttwall/alerts.yml"), "alert:")

	for shell, path := range map[string]string{
		"bash": "bash-completion/completions/mqttwall", "zsh": "zsh/vendor-completions/_mqttwall", "fish": "fish/vendor_completions.d/mqttwall.fish",
	} {
		if read(t, root, "usr/share", path) != run(t, root, binary, "completion", shell) {
			t.Errorf("%s is not the completion script for %s", path, shell)
		}
	}
	if _, err := os.Stat(filepath.Join(root, "var")); err == nil {
		t.Error("the package owns something in /var, which its removal would then touch")
	}
}

// runAsService runs the unit's commands on the packaged config, with only paths and ports moved.
func runAsService(t *testing.T, root string) {
	u, broker, addr, admin := ordinaryUser(t), faultyBroker(t), testbed.Addr(t), testbed.Addr(t)
	config := filepath.Join(u.home, "mqttwall.toml")
	moved := strings.NewReplacer(
		"/usr/bin/", root+"/usr/bin/", "/etc/mqttwall/mqttwall.toml", config,
		"/var/lib/mqttwall", u.home+"/state", "/var/log/mqttwall", u.home+"/log",
		"127.0.0.1:1883", broker.Addr(), "127.0.0.1:1884", addr, "127.0.0.1:9883", admin,
	)
	u.run(t, "sh", "-c", `mkdir state log && printf %s "$0" > mqttwall.toml`, moved.Replace(read(t, root, "etc/mqttwall/mqttwall.toml")))
	unit := moved.Replace(read(t, root, "usr/lib/systemd/system/mqttwall.service"))
	command := func(key string) []string {
		return strings.Fields(regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(unit)[1])
	}
	binary := command("ExecStart")[0]

	requireText(t, "the version", u.run(t, binary, "version"), "mqttwall "+tag+" ")
	requireText(t, "the check before a reload", u.run(t, command("ExecReload")...), "is valid")
	wall := u.start(t, []string{addr, admin}, command("ExecStart")...)
	requireFaultsMended(t, wall, addr, broker)
	requireText(t, "the list of sessions", u.run(t, binary, "sessions", "list", "--config", config), "meter")
	wall.Stop()
	requireText(t, "the audit log", read(t, u.home, "log/audit.jsonl"), `"check":"subscribe.flags"`)
}

func runFromFlags(t *testing.T, binary string) {
	u, broker, addr := ordinaryUser(t), faultyBroker(t), testbed.Addr(t)
	requireText(t, "the version", u.run(t, binary, "version"), "mqttwall "+tag+" ")
	wall := u.start(t, []string{addr}, binary, "run", "--upstream", "mqtt://"+broker.Addr(), "--listen", "mqtt://"+addr)
	requireFaultsMended(t, wall, addr, broker)
	wall.Stop()
	requireText(t, "the default data folder", u.run(t, "ls", ".local/state/mqttwall"), "store.key")
}

func faultyBroker(t *testing.T) *lenient.Server {
	return testbed.StartLenient(t, lenient.Options{Faults: lenient.WolfMQTT()})
}

// requireFaultsMended plays the broker's three faults: it takes wrong flags, keeps nothing for an
// absent client, and never sends a message again.
func requireFaultsMended(t *testing.T, wall *testbed.Process, addr string, broker *lenient.Server) {
	const wrongFlags = "80 06 00 01 00 01 74 00"
	direct := testbed.Connect(t, broker.Addr(), probe.Clean(packet.V311, "direct"))
	direct.SendHex(wrongFlags)
	direct.Expect(packet.SUBACK)
	guarded := testbed.Connect(t, addr, probe.Clean(packet.V311, "guarded"))
	guarded.SendHex(wrongFlags)
	if answers := guarded.ExpectClose(); len(answers) > 0 {
		t.Errorf("a SUBSCRIBE with wrong flags was answered with %v", answers)
	}

	meter := probe.Persistent(packet.V311, "meter")
	device := testbed.Connect(t, addr, meter)
	device.Subscribe(1, "orders")
	device.Raw.Disconnect()
	direct.Publish("orders", 1, "while away")
	device = testbed.Connect(t, addr, meter)
	first := device.Peek("while away")

	wall.Restart()
	device = testbed.Connect(t, addr, meter)
	if again := device.Peek("while away"); !again.Dup || again.ID != first.ID || !device.Connack.SessionPresent {
		t.Errorf("%+v came again as %+v, after %+v", first, again, device.Connack)
	}
}
