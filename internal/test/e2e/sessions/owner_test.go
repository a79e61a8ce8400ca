package sessions_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const password = "correct-horse-battery"

// withBacklog gives ann's device one stored message, before a broker on which
// even a refused CONNECT evicts the id's client.
func withBacklog(t *testing.T, v packet.Version) (*lenient.Server, *testbed.Wall, packet.Connect) {
	t.Helper()
	broker, wall := beforeWolf(t, "")
	broker.Change(func(o *lenient.Options) { o.Users = map[string]string{"ann": password, "bob": "his"} })
	connect := probe.Login(probe.Persistent(v, "device"), "ann", password)
	subscribeAndLeave(t, wall.Addr, connect)
	broker.Inject(probe.Message("cmd", 1, "secret"))
	waitStored(t, broker, "device", 1)
	return broker, wall, connect
}

func connectsUnder(broker *lenient.Server, clientID string) (n int) {
	for _, frame := range broker.Received(packet.CONNECT) {
		if string(frame.Connect.ClientID) == clientID {
			n++
		}
	}
	return n
}

func TestStrangersTouchNeitherBacklogNorLink(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall, connect := withBacklog(t, v)
		for _, stranger := range []packet.Connect{
			probe.Login(connect, "ann", "guess"),
			probe.Login(connect, "bob", "his"),
			probe.Login(probe.Clean(v, "device"), "ann", "guess"),
			probe.Persistent(v, "device"),
		} {
			if code := refusal(t, wall.Addr, stranger); code != packet.NotAuthorized && code != packet.BadUsernameOrPassword {
				t.Errorf("%q was refused with %v", stranger.Username, code)
			}
		}
		wall.WaitAudit(testbed.Record{"event": "denied", "rule": "session.owner", "username": "bob"})
		testbed.Resume(t, wall.Addr, connect).Receive("secret")
		if n := connectsUnder(broker, "device"); n != 1 {
			t.Errorf("the broker saw %d CONNECTs under the real id, want only the link's", n)
		}
	})
}

func TestChangedPassword(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall, connect := withBacklog(t, v)
		broker.Change(func(o *lenient.Options) { o.Users = map[string]string{"ann": "new"} })
		refusal(t, wall.Addr, connect)
		testbed.Resume(t, wall.Addr, probe.Login(connect, "ann", "new")).Receive("secret")
	})
}

func TestOnlyStoredCredentialsResumeInAnOutage(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall, connect := withBacklog(t, v)
		broker.Stop()
		wall.Restart()
		for _, other := range []packet.Connect{probe.Login(connect, "ann", "guess"), probe.Login(probe.Persistent(v, "new"), "ann", password)} {
			if code := refusal(t, wall.Addr, other); code != packet.ServerUnavailable {
				t.Errorf("refused with %v, want server unavailable", code)
			}
		}
		testbed.Resume(t, wall.Addr, connect).Receive("secret")
		wall.WaitAudit(testbed.Record{"event": "session", "rule": "session.offline_resume"})
	})
}

func TestCleanConnectEndsTheSession(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall, connect := withBacklog(t, v)
		clean := testbed.Connect(t, wall.Addr, probe.Login(probe.Clean(v, "device"), "ann", password))
		requireNoMessage(t, clean)
		clean.Raw.Disconnect()
		wall.WaitAudit(testbed.Record{"event": "dropped", "rule": "session.ended"})

		device := testbed.Connect(t, wall.Addr, connect)
		requireNoMessage(t, device)
		if filters := broker.Session("device").Filters; device.Connack.SessionPresent || len(filters) > 0 {
			t.Errorf("session present is %v, and the broker still has %q", device.Connack.SessionPresent, filters)
		}
	})
}

func TestLostKeyFileKeepsTheQueues(t *testing.T) {
	t.Parallel()
	_, wall, connect := withBacklog(t, packet.V311)
	wall.Stop()
	testbed.Must(t, os.Remove(filepath.Join(wall.Dir, "data", "store.key")))
	wall.Start()
	wall.WaitAudit(testbed.Record{"event": "session", "rule": "session.key_lost", "client_id": "device"})
	refusal(t, wall.Addr, probe.Login(connect, "ann", "guess"))
	testbed.Resume(t, wall.Addr, connect).Receive("secret")
}

func TestPasswordIsInNoFile(t *testing.T) {
	t.Parallel()
	_, wall, _ := withBacklog(t, packet.V5)
	wall.Kill()
	files := 0
	testbed.Must(t, filepath.WalkDir(wall.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(`"username":"ann"`)) {
			files++
		}
		// JSON would hold it in base64.
		if bytes.Contains(content, []byte(password)) || bytes.Contains(content, []byte("Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5")) {
			t.Errorf("%s holds the password", path)
		}
		return err
	}))
	if files == 0 {
		t.Error("no file holds the user name in the clear, so this test would not see the password either")
	}
}
