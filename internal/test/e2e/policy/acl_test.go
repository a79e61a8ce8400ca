package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const aclFile = `# Clients without a name.
topic read public/#
topic write anon/+
topic deny public/secret

user ann
topic ann/#
topic deny ann/private/#
topic read $SYS/#
topic write shared/+/in
topic   readwrite   with space
topic read literal/%u
topic locked/open

user root
topic #
topic $app/#
topic $SYS/#
topic $share/#

user bob smith` + "\r" + `
topic read +/+
topic deny dev/+/log
topic read

user ann
topic write again/+/#

pattern dev/%c/#
pattern deny dev/%c/config
pattern write users/%u/by-%c
pattern read %u/inbox
pattern deny locked/#
pattern read locked/x
`

var aclTopics = []string{
	"public", "public/news", "public/secret", "anon/x", "anon/x/y", "anon/", "ann", "ann/x", "ann/private", "ann/private/x",
	"ann/inbox", "shared/a/in", "shared//in", "with space", "literal/%u", "literal/ann", "locked/open", "locked/x", "read",
	"again/a", "again", "dev/c1", "dev/c1/log", "dev/c1/config", "dev/c2/log", "dev/a/b/log", "dev/a/b/config", "dev/x/log",
	"users/ann/by-c1", "users//by-c1", "users/x/y/by-c1", "x/y/inbox", "/inbox", "/", "$app/inbox", "$app/x",
	"$SYS/x", "$SYS/broker/connection/b/state", "$share/g/x",
}

// emptyName is the id of a client that sends a user name of no bytes, where the others send none.
const emptyName = "x"

var aclClients = []struct{ id, user string }{
	{"c1", ""}, {"c1", "ann"}, {"c2", "ann"}, {"c1", "bob smith"}, {"c1", "stranger"}, {"c1", "root"},
	{"a/b", "ann"}, {"c1", "x/y"}, {"+", "ann"}, {"c1", "#"}, {"c1", "$app"}, {emptyName, ""},
}

// readable writes a file that mosquitto can still read once it has given up root.
func readable(t *testing.T, text string) string {
	t.Helper()
	dir := t.TempDir()
	path := testbed.WriteFile(t, dir, "acl", text)
	for _, name := range []string{filepath.Dir(dir), dir, path} {
		testbed.Must(t, os.Chmod(name, 0o755))
	}
	return path
}

// aclAnswers asks whether each client may write and may read each topic.
func aclAnswers(t *testing.T, addr string) map[string]bool {
	answers := map[string]bool{}
	root := testbed.Connect(t, addr, probe.Login(probe.Clean(packet.V5, "root"), "root", ""))
	for _, who := range aclClients {
		connect := probe.Login(probe.Clean(packet.V5, who.id), who.user, "")
		connect.HasUsername = connect.HasUsername || who.id == emptyName
		c := testbed.Connect(t, addr, connect)
		for _, topic := range aclTopics {
			answers[fmt.Sprintf("%q writes %q", who, topic)] = !refusal(t, c, probe.Message(topic, 1, "x")).Failed()
		}
		codes := c.Subscribe(0, "#", "$app/#", "$SYS/x", "$SYS/broker/connection/+/state")
		answers[fmt.Sprintf("%q subscribes", who)] = !slices.ContainsFunc(codes, packet.Code.Failed)
		for _, topic := range aclTopics {
			refusal(t, root, probe.Message(topic, 1, "x"))
		}
		got := topicsSent(c)
		for _, topic := range aclTopics {
			answers[fmt.Sprintf("%q reads %q", who, topic)] = slices.Contains(got, topic)
		}
		c.Raw.Disconnect()
	}
	return answers
}

// topicsSent lists what c was sent. mosquitto queues a message for its
// subscribers before it acknowledges it, so a ping's answer comes after all.
func topicsSent(c *testbed.Client) []string {
	c.Ping()
	var topics []string
	for _, f := range c.Raw.Aside() {
		topics = append(topics, string(f.Publish.Topic))
	}
	return topics
}

func TestAnACLFileMeansWhatItMeansToMosquitto(t *testing.T) {
	t.Parallel()
	path := readable(t, aclFile)
	const fast = "set_tcp_nodelay true\n"
	guarded := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: fast + "acl_file " + path})
	want := aclAnswers(t, guarded.Addr)

	open := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: fast})
	got := aclAnswers(t, testbed.StartWall(t, open.Addr, fmt.Sprintf("[policy]\nacl_file = %q", path)).Addr)

	allowed := 0
	for question, answer := range want {
		if got[question] != answer {
			t.Errorf("%s: mosquitto says %v, mqttwall %v", question, answer, got[question])
		}
		if answer {
			allowed++
		}
	}
	t.Logf("%d questions, %d allowed", len(want), allowed)
	if allowed < len(want)/10 || allowed > len(want)/2 {
		t.Errorf("mosquitto allowed %d of %d: it is not applying the file", allowed, len(want))
	}
}

// mosquitto judges a will only when it is due, and then drops it.
func TestAWillThatTheACLFileDeniesIsDropped(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf("[policy]\nacl_file = %q", readable(t, "topic read #\ntopic write open\n"))
	onEachPath(t, config, func(s scene) {
		watcher := s.watch()
		connect := s.hello("device")
		connect.Will = &packet.Will{Topic: []byte("closed"), Payload: []byte("will"), QoS: 1}
		testbed.Connect(s.T, s.wall.Addr, connect).Raw.Drop()
		s.denied("acl_file")
		s.connect("device").Publish("open", 1, "after")
		watcher.Receive("after")
	})
}
