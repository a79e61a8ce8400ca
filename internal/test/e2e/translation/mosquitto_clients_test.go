package translation_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// commandLine is mosquitto_pub and mosquitto_sub in one version.
type commandLine struct {
	scene
	name    string // of the version, as -V takes it
	version uint8
}

func TestMosquittoPubAndSub(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	for _, c := range []commandLine{{s, "mqttv31", v31}, {s, "mqttv311", v311}, {s, "mqttv5", v5}} {
		t.Run(c.name, func(t *testing.T) {
			t.Run("each QoS", c.eachQoS)
			t.Run("retained", c.retained)
			t.Run("will", c.will)
			t.Run("backlog", c.backlog)
			t.Run("refusals", c.refusals)
		})
	}
}

func (c commandLine) args(more ...string) []string {
	return append([]string{"-V", c.name, "-u", user, "-P", password}, more...)
}

const (
	messagePrefix = "message: "
	messageFormat = messagePrefix + "%t %q %r %p"
)

func (c commandLine) subscriber(t *testing.T, topic string, more ...string) *testbed.Process {
	t.Helper()
	return testbed.MosquittoSub(t, c.wall.Addr, append(c.args("-t", topic, "-q", "2", "-F", messageFormat), more...)...)
}

// expectPrinted requires that these are all the messages that mosquitto_sub has printed.
func expectPrinted(t *testing.T, subscriber *testbed.Process, messages ...testbed.Message) {
	t.Helper()
	var got, want []string
	for _, m := range messages {
		retain := 0
		if m.Retain {
			retain = 1
		}
		want = append(want, fmt.Sprintln(m.Topic, m.QoS, retain, m.Payload))
	}
	subscriber.WaitLog(want[len(want)-1])
	for line := range strings.Lines(subscriber.Log()) {
		if text, ok := strings.CutPrefix(line, messagePrefix); ok {
			got = append(got, text)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("mosquitto_sub printed %q, want %q", got, want)
	}
}

func (c commandLine) eachQoS(t *testing.T) {
	topic := c.name + "/live"
	office, subscriber := c.native(t, topic), c.subscriber(t, topic)
	var sent []testbed.Message
	for qos := range byte(3) {
		m := testbed.Message{Topic: topic, Payload: fmt.Sprint("at QoS ", qos), QoS: qos}
		testbed.MosquittoPub(t, c.wall.Addr, c.args("-t", topic, "-q", fmt.Sprint(qos), "-m", m.Payload)...)
		expect(t, office, m)
		sent = append(sent, m)
	}
	pass(t, marker(topic), office, office)
	expectPrinted(t, subscriber, append(sent, marker(topic))...)
}

func (c commandLine) retained(t *testing.T) {
	topic := c.name + "/retained"
	office := c.native(t, topic)
	testbed.MosquittoPub(t, c.wall.Addr, c.args("-t", topic, "-q", "1", "-r", "-m", "kept")...)
	office.Expect("kept")
	expectPrinted(t, c.subscriber(t, topic), testbed.Message{Topic: topic, Payload: "kept", QoS: 1, Retain: true})
}

func (c commandLine) will(t *testing.T) {
	topic := c.name + "/will"
	office := c.native(t, topic)
	c.subscriber(t, "unused", "--will-topic", topic, "--will-payload", "killed", "--will-qos", "1").Kill()
	expect(t, office, testbed.Message{Topic: topic, Payload: "killed", QoS: 1})
	pass(t, marker(topic), office, office)
}

func (c commandLine) backlog(t *testing.T) {
	topic, id := c.name+"/backlog", "sleeper-"+c.name
	testbed.Must(t, c.subscriber(t, topic, "-c", "-i", id, "-E").Wait())
	c.awaitAway(t, id, 0)

	office := c.native(t)
	backlog := []testbed.Message{{Topic: topic, Payload: "first", QoS: 1}, {Topic: topic, Payload: "second", QoS: 2}}
	for _, m := range backlog {
		testbed.Must(t, office.Send(m))
	}
	c.awaitAway(t, id, len(backlog))

	// It must subscribe to something. The marker comes by the filter that the session has kept.
	subscriber := c.subscriber(t, "unused", "-c", "-i", id)
	testbed.Must(t, office.Send(marker(topic)))
	expectPrinted(t, subscriber, append(backlog, marker(topic))...)
}

func (c commandLine) refusals(t *testing.T) {
	for _, bad := range badLogins {
		url := fmt.Sprintf("mqtt://%s:%s@%s/unused", bad.user, bad.password, c.wall.Addr)
		err := testbed.StartProcess(t, nil, testbed.Need(t, "mosquitto_sub"), "-V", c.name, "-L", url).Wait()
		// Its exit status is the code of the CONNACK.
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != int(bad.codes[c.version]) {
			t.Errorf("mosquitto_sub as %s ended with %v, want the status %d", bad.user, err, bad.codes[c.version])
		}
	}
}
