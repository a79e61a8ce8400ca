package operate_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// migration follows docs/guides/migration.md, with the configs and the commands that stand there.
type migration struct {
	twoBrokers
	t                *testing.T
	guide            string
	upstreams, route string
	scriptsRun       map[string]bool
}

// blocks returns the guide's examples in one language, of one section or, if that is empty, of all.
func (m *migration) blocks(section, language string) (blocks []string) {
	text := m.guide
	if section != "" {
		_, text, _ = strings.Cut(text, "\n## "+section+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
	}
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// follow runs a section's nth script in a shell, requires success without a warning, and returns its output.
func (m *migration) follow(section string, nth int) string {
	m.t.Helper()
	script := m.blocks(section, "sh")[nth]
	m.scriptsRun[script] = true
	shell := exec.Command(testbed.Need(m.t, "sh"), "-ec", `mqttwall() { "$BINARY" "$@"; }`+"\n"+script)
	shell.Dir = filepath.Dir(m.ConfigPath)
	shell.Env = append(os.Environ(), "BINARY="+testbed.Binary(m.t), "MQTTWALL_CONFIG="+m.ConfigPath, "GORACE=atexit_sleep_ms=0")
	output, err := shell.CombinedOutput()
	if err != nil || strings.Contains(string(output), "warning") {
		m.t.Fatalf("%s gave %v:\n%s", script, err, output)
	}
	return string(output)
}

func TestMigration(t *testing.T) {
	t.Parallel()
	m := &migration{t: t, guide: readPage(t, "guides/migration.md"), scriptsRun: map[string]bool{}}
	m.node, m.former = newNode(t, nil), testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: fleetUsers})
	m.configureWith("[[upstream]]\nurl = \"mqtt://" + m.former.Addr + "\"\n")
	m.start()
	for _, id := range []string{"meter-1", "meter-2", "lamp"} {
		m.leaveSession(inFleet(persistent(id)))
	}

	m.prepareAndAdd()
	m.moveAGroupAndBack()
	m.retire()
	for _, script := range m.blocks("", "sh") {
		if !m.scriptsRun[script] {
			t.Errorf("nothing has tried:\n%s", script)
		}
	}
}

func (m *migration) prepareAndAdd() {
	setpoint := probe.Message("cmd/all", 1, "setpoint")
	setpoint.Retain = true
	testbed.Must(m.t, application(m.t, m.former).Raw.Publish(setpoint))
	m.guide = strings.ReplaceAll(m.guide, "127.0.0.1:1883", m.former.Addr)
	m.next = testbed.StartMosquitto(m.t, testbed.MosquittoOptions{Users: fleetUsers, Config: m.blocks("Prepare the new broker", "text")[0]})
	application(m.t, m.next, "cmd/all").Receive("setpoint")
	if !application(m.t, m.next, "cmd/all").Peek("setpoint").Retain {
		m.t.Error("the bridge has not copied the retained message")
	}

	m.guide = strings.ReplaceAll(m.guide, "127.0.0.1:2883", m.next.Addr)
	m.upstreams, m.route = m.blocks("Add the upstream", "toml")[0], m.blocks("Route a group", "toml")[0]
	m.configureWith(m.upstreams)
	wantMatch(m.t, m.follow("Add the upstream", 0), `^upstream +new at `)
}

// connectRelayed requires that meter-9 reaches the upstream.
func (m *migration) connectRelayed(upstream string) *testbed.Client {
	m.t.Helper()
	client := testbed.Connect(m.t, m.Addr, inFleet(probe.Clean(packet.V311, "meter-9")))
	testbed.Eventually(m.t, "meter-9 to be listed on "+upstream, func() bool {
		return regexp.MustCompile(`\A.*\nmeter-9 .* ` + upstream + ` .*\n\z`).MatchString(m.run("clients", "list", "--match", "meter-9"))
	})
	return client
}

func (m *migration) moveAGroupAndBack() {
	relayed := m.connectRelayed("main")
	m.configureWith(m.route)
	m.follow("Route a group", 0)
	relayed.ExpectClose()
	relayed = m.connectRelayed("new")
	wantMatch(m.t, m.run("sessions", "list", "--upstream", "new"), `^No sessions\.$`)

	wantMatch(m.t, m.follow("Move a group", 0), `^Moved 1 to new, which had 1 already\.\n.*\nmeter-1 .*\nmeter-2 .*\n\z`)
	m.awaitLink("meter-1", "new")
	m.awaitLink("lamp", "main")
	// The application has stayed on the old broker.
	collector := application(m.t, m.former, "readings/#")
	m.command(m.former, "meter-1", "over the bridge")
	device := testbed.Resume(m.t, m.Addr, inFleet(persistent("meter-1")))
	device.Receive("over the bridge")
	device.Publish("readings/meter-1", 1, "42")
	collector.Receive("42")
	// Only meter-2 has its old session discarded, and so gets no repeat.
	m.awaitLink("meter-2", "new")
	m.command(m.former, "meter-2", "once")
	testbed.Connect(m.t, m.former.Addr, inFleet(probe.Clean(packet.V311, "meter-2"))).Raw.Disconnect()

	m.configureWith(m.upstreams)
	wantMatch(m.t, m.follow("Move a group back", 0), `^Moved 2 to main\.$`)
	device.ExpectClose()
	relayed.ExpectClose()
	m.connectRelayed("main").Raw.Disconnect()
	for id, first := range map[string]string{"meter-1": "over the bridge", "meter-2": "once"} {
		m.awaitLink(id, "main")
		application(m.t, m.former).Publish("cmd/"+id, 1, "back")
		testbed.Resume(m.t, m.Addr, inFleet(persistent(id))).Receive(first, "back")
	}
}

func (m *migration) retire() {
	former, next := upstreamTable("main", m.former), upstreamTable("new", m.next)
	m.configureWith(next + former)
	wantMatch(m.t, m.follow("Retire the old broker", 0), `^Moved 3 to new\.$`)
	m.configureWith(next)
	wantMatch(m.t, m.follow("Retire the old broker", 1), `^ready +yes$`)

	// The undo, and then a session that was forgotten.
	m.configureWith(next + former)
	m.run("reload")
	m.run("sessions", "move", "lamp", "--to", "main")
	m.awaitLink("lamp", "main")
	m.configureWith(next)
	m.run("reload")
	m.former.Stop()
	wantMatch(m.t, m.follow("Stranded sessions", 0), `^lamp .*\nMoved 1 to new\.$`)
	m.awaitLink("lamp", "new")
	m.command(m.next, "lamp", "on")
	testbed.Resume(m.t, m.Addr, inFleet(persistent("lamp"))).Receive("on")
}
