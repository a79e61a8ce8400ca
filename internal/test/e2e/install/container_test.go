//go:build linux

package install_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const devicePassword, brokerPassword = "of the device", "at the broker"

// container stands in for one from the Dockerfile. Its files are below root, where its user
// may write only to volumes, and its addresses are on loopback.
type container struct {
	user
	t           *testing.T
	root        string
	mqtt, admin string
	moved       *strings.Replacer
}

// newContainer moves the address upstream to broker.
func newContainer(t *testing.T, upstream, broker string) *container {
	c := &container{user: ordinaryUser(t), t: t, root: publicDir(t), mqtt: testbed.Addr(t), admin: testbed.Addr(t)}
	moves := []string{"0.0.0.0:1883", c.mqtt, "0.0.0.0:9883", c.admin, upstream, broker}
	for _, folder := range []string{"/etc/", "/var/", "/run/", "/usr/"} {
		moves = append(moves, folder, c.root+folder)
	}
	c.moved = strings.NewReplacer(moves...)
	t.Cleanup(func() { c.chmodFolders(0o755) })
	c.write("/usr/bin/mqttwall", read(t, testbed.Binary(t)), 0o755)
	for _, variable := range strings.Fields(found(`(?m)^ENV (PATH=.*)`, read(t, top, "Dockerfile"))[0]) {
		c.setenv(variable)
	}
	c.setenv("GORACE=atexit_sleep_ms=0")
	return c
}

func (c *container) setenv(variable string) { c.prefix = append(c.prefix, c.moved.Replace(variable)) }

// write makes a file that the container's user can read through its group.
func (c *container) write(name, content string, mode fs.FileMode) {
	path := filepath.Join(c.root, name)
	testbed.Must(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.Must(c.t, os.WriteFile(path, []byte(content), mode))
	testbed.Must(c.t, os.Chmod(path, mode))
	testbed.Must(c.t, os.Chown(path, -1, c.group))
}

// config moves a config's paths and addresses, and requires that none is left beyond loopback.
func (c *container) config(text string) string {
	text = c.moved.Replace(text)
	for _, addr := range found(`(?m)^(?:url|listen) = "(?:\w+://)?(.*)"`, text) {
		if !strings.HasPrefix(addr, "127.0.0.1:") {
			c.t.Fatalf("the test does not know the address %s", addr)
		}
	}
	return text
}

func (c *container) volume(name string) {
	path := filepath.Join(c.root, name)
	testbed.Must(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	owned := filepath.Join(c.home, name)
	c.run(c.t, "/bin/mkdir", "-p", owned)
	testbed.Must(c.t, os.Symlink(owned, path))
}

func (c *container) chmodFolders(mode fs.FileMode) {
	testbed.Must(c.t, filepath.WalkDir(c.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, mode)
		}
		return err
	}))
}

// seal makes all but the volumes read-only.
func (c *container) seal() { c.chmodFolders(0o555) }

// shell runs lines of the guide in the container's environment.
func (c *container) shell(script string) {
	c.run(c.t, "PASSWORD="+devicePassword, "BROKER_PASSWORD="+brokerPassword, "/bin/sh", "-ec", "PATH=$PATH:/usr/bin:/bin\n"+c.moved.Replace(script))
}

// start runs the Dockerfile's command.
func (c *container) start() *testbed.Process {
	lines := strings.Join(found(`(?m)^(?:ENTRYPOINT|CMD) (.*)`, read(c.t, top, "Dockerfile")), "")
	process := c.user.start(c.t, []string{c.mqtt, c.admin}, found(`"(.*?)"`, c.moved.Replace(lines))...)
	process.WaitLog("serving the admin API")
	return process
}

// requireService has the guide's user keep a message over a restart, and keeps strangers out.
func (c *container) requireService(wall *testbed.Process) {
	t := c.t
	for _, stranger := range []packet.Connect{probe.Clean(packet.V5, "nobody"), probe.Login(probe.Clean(packet.V5, "guesser"), "meter-1", "wrong")} {
		if connack, _ := testbed.Dial(t, c.mqtt).Raw.Connect(stranger); !slices.Contains([]packet.Code{packet.BadUsernameOrPassword, packet.NotAuthorized}, connack.Code) {
			t.Errorf("%s got the CONNACK %+v", stranger.ClientID, connack)
		}
	}
	meter := probe.Login(probe.Persistent(packet.V311, "meter"), "meter-1", devicePassword)
	device := testbed.Connect(t, c.mqtt, meter)
	device.Subscribe(1, "echo")
	device.Publish("echo", 1, "through the broker")
	device.Peek("through the broker")
	wall.Restart()
	testbed.Resume(t, c.mqtt, meter).Receive("through the broker")
}

// guideLines returns the first part of the guide on containers that matches.
func guideLines(t *testing.T, pattern string) string {
	lines := found(pattern, read(t, top, "docs/guides/containers.md"))
	if len(lines) == 0 {
		t.Fatalf("the guide has nothing like %s", pattern)
	}
	return lines[0]
}
