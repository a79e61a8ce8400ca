package logins_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestPasswordsAreJudgedBeforeTheBrokerIsDialled(t *testing.T) {
	onBothPaths(t, func(t *testing.T, hello func(string) packet.Connect) {
		s := startSite(t, asWall+passwords)
		refuses(t, s.Addr, probe.Login(hello("stranger"), "ann", "bob-secret"), packet.BadUsernameOrPassword)
		refuses(t, s.Addr, as(hello("stranger"), "wall"), packet.BadUsernameOrPassword)
		refuses(t, s.Addr, hello("stranger"), packet.NotAuthorized)
		s.WaitAudit(testbed.Record{"rule": "auth.refused", "action": "deny", "username": "ann"})
		s.awaitMetric(fmt.Sprintf(`mqttwall_refused_logins_total{cause="auth.refused",listener="mqtt://%s"} 3`, s.Addr))

		device := testbed.Connect(t, s.Addr, as(hello("device"), "ann"))
		device.Subscribe(1, "t")
		s.atBroker().Publish("t", 1, "hello")
		device.Receive("hello")
		s.brokerSaw("device", "wall")
		if strings.Contains(s.broker.Log(), "stranger") {
			t.Error("a refused client has reached the broker")
		}
	})
}

func TestUsersComeAndGoWhileTheNodeRuns(t *testing.T) {
	onBothPaths(t, func(t *testing.T, hello func(string) packet.Connect) {
		s := startSite(t, asWall+passwords)
		bob := testbed.Connect(t, s.Addr, as(hello("bob"), "bob"))
		s.users("carl-secret\n", "add", "carl", "--file", "users")
		carl := testbed.Connect(t, s.Addr, as(hello("carl"), "carl"))
		testbed.Run(t, "mosquitto_passwd", "-b", filepath.Join(s.Dir, "users"), "ann", "new-secret")
		refuses(t, s.Addr, as(hello("ann"), "ann"), packet.BadUsernameOrPassword)
		testbed.Connect(t, s.Addr, probe.Login(hello("ann"), "ann", "new-secret"))

		s.users("", "remove", "carl", "--file", "users")
		requireDisconnect(t, carl, packet.NotAuthorized)
		s.WaitAudit(testbed.Record{"rule": "auth.removed", "client_id": "carl"})
		refuses(t, s.Addr, as(hello("carl"), "carl"), packet.BadUsernameOrPassword)
		bob.Ping()
	})
}

func TestMosquittoReadsWhatUsersAddWrites(t *testing.T) {
	s := newSite(t)
	s.users("carl-secret", "add", "carl", "--file", "ours")
	ours, err := os.ReadFile(filepath.Join(s.Dir, "ours"))
	testbed.Must(t, err)
	s.broker.Stop()
	testbed.WriteFile(t, s.broker.Dir, "passwords", string(ours))
	s.broker.Start()
	testbed.Connect(t, s.broker.Addr, as(probe.Clean(packet.V311, "carl"), "carl"))
}

func TestAUserWhoIsRemovedDuringAStopLosesItsLinkAndKeepsItsBacklog(t *testing.T) {
	s := startSite(t, asWall+passwords)
	hello := as(probe.Persistent(packet.V311, "meter"), "ann")
	device := testbed.Connect(t, s.Addr, hello)
	device.Subscribe(1, "t")
	s.atBroker().Publish("t", 1, "kept")
	device.Peek("kept")
	s.Stop()
	s.users("", "remove", "ann", "--file", "users")
	s.Start()
	s.WaitAudit(testbed.Record{"rule": "session.revoked", "client_id": "meter"})
	s.users("ann-secret", "add", "ann", "--file", "users")
	testbed.Resume(t, s.Addr, hello).Receive("kept")
}

func TestObservingChangesNothingAndEnforcingKeepsThoseWhoPassed(t *testing.T) {
	onBothPaths(t, func(t *testing.T, hello func(string) packet.Connect) {
		s := newSite(t)
		s.users("legacy-secret", "add", "legacy", "--file", "users")
		s.start(asWall + passwords + "mode = 'observe'")
		refuses(t, s.Addr, as(hello("ann"), "ann"), packet.NotAuthorized) // by the broker, which gets her own login
		listed := testbed.Connect(t, s.Addr, as(hello("listed"), "legacy"))
		s.brokerSaw("listed", "legacy")
		unlisted := testbed.Connect(t, s.Addr, as(hello("unlisted"), "wall"))
		s.WaitAudit(testbed.Record{"rule": "auth.refused", "action": "log", "would_be": "deny", "client_id": "unlisted"})

		s.Reload(s.config(asWall + passwords))
		requireDisconnect(t, unlisted, packet.NotAuthorized)
		s.WaitAudit(testbed.Record{"rule": "auth.unverified", "client_id": "unlisted"})
		listed.Ping()
		if again := testbed.Connect(t, s.Addr, as(hello("listed"), "legacy")); again.Connack.SessionPresent == hello("").CleanStart {
			t.Error("Session Present is", again.Connack.SessionPresent)
		}
		s.brokerSaw("listed", "wall")
	})
}

func TestACONNECTThatCannotBeReadIsNotAnonymous(t *testing.T) {
	s := startSite(t, asWall+passwords+"allow_anonymous = true\n[validation]\nmode = 'observe'")
	client := testbed.Dial(t, s.Addr)
	client.SendHex("10 10 0004 4d515454 04 c2 003c 0001 61 0009 78") // the user name runs past the end
	if frames := client.ExpectClose(); len(frames) != 1 || frames[0].Raw[3] == 0 {
		t.Error("it got", frames)
	}
	s.WaitAudit(testbed.Record{"rule": "auth.refused"})
}
