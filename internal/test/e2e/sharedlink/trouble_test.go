package sharedlink_test

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestOneDeviceCannotKeepTheFleetOffTheAir(t *testing.T) {
	t.Parallel()
	for qos := range packet.QoS(3) {
		t.Run(fmt.Sprint("QoS ", qos), func(t *testing.T) {
			t.Parallel()
			faults := lenient.WolfMQTT()
			faults.HangUpOn = []string{"poison"}
			s := onLenient(t, lenient.Options{Faults: faults}, wolf, shared)
			s.waitUp()
			guilty, innocent, listener := s.device(v311, "guilty"), s.device(v311, "innocent"), s.device(v311, "listener", "cmd/news")
			office := s.office("up")
			verdict := testbed.Record{"rule": "broker.hung_up", "client_id": "guilty"}
			if qos == 0 {
				verdict["rule"] = "qos0.broker_hangs_up"
			}
			i := 0
			testbed.Eventually(t, "the verdict", func() bool {
				if i++; i <= 2 || qos == 0 {
					guilty.Publish("poison", qos, "x")
				}
				news := fmt.Sprint(i)
				innocent.Publish("cmd/news", 1, news)
				// What was under way when the broker hung up may come twice.
				for got := ""; got != news; {
					m, err := listener.Raw.Receive()
					testbed.Must(t, err)
					got = string(m.Payload)
				}
				return len(s.Audit(verdict)) > 0
			})
			s.WaitAudit(testbed.Record{"rule": "shared.guilty", "client_id": "guilty"})
			guilty.Publish("up", 1, "harmless")
			office.Receive("harmless")
			if len(s.Audit(testbed.Record{"rule": "shared.guilty", "client_id": "innocent"})) > 0 {
				t.Error("the wrong device is blamed")
			}
			receiver := s.receivers("cmd/#")[0]
			if connects := slices.DeleteFunc(s.broker.Received(packet.CONNECT), func(f lenient.Received) bool { return string(f.Connect.ClientID) != receiver }); len(connects) != 1 {
				t.Errorf("the link has subscribed %d times", len(connects))
			}
		})
	}
}

func TestALinkThatTheBrokerRefusesKeepsAllQueues(t *testing.T) {
	t.Parallel()
	login := func(password string) string {
		return shared + fmt.Sprintf("username = \"wall\"\npassword = %q", password)
	}
	s := onLenient(t, lenient.Options{Users: map[string]string{"wall": "right", "ann": "secret"}}, "", login("right"))
	connect := probe.Login(probe.Persistent(v311, "device"), "ann", "secret")
	s.waitUp()
	s.Stop()
	s.Configure(s.config(login("wrong")))
	s.Start()
	s.WaitAudit(testbed.Record{"rule": "shared.refused"})
	device := testbed.Connect(t, s.Addr, connect)
	device.Publish("up", 1, "kept")
	if warning := s.Trouble(); !strings.Contains(warning, "refuses the shared link's login") {
		t.Errorf("status says %s", warning)
	}
	s.Reload(s.config(login("right")))
	testbed.WaitRouted(t, s.broker, "up", "kept")
}

func TestATopicThatTheBrokerDeniesLeavesTheOthersWorking(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	s.sleepers(1)
	s.office().Publish("cmd/all", 1, "stored")
	s.waitQueued(1)
	s.broker.Change(func(o *lenient.Options) { o.RefuseSubscribe = []string{"cmd/#"} })
	testbed.Must(t, s.broker.Restart(false))
	s.WaitAudit(testbed.Record{"rule": "shared.topic_refused", "topic": "cmd/#"})
	if warning := s.Trouble(); !strings.Contains(warning, "refuses one of shared_topics") {
		t.Errorf("status says %s", warning)
	}
	device, office := s.resume(v311, "meter0"), s.office()
	if codes := device.Subscribe(1, "cmd/new", "chat", "cmd/all"); !slices.Equal(codes, []packet.Code{packet.UnspecifiedError, 1, 1}) {
		t.Errorf("the SUBACK has %v", codes)
	}
	office.Publish("chat", 1, "live")
	device.Receive("stored", "live")

	s.broker.Change(func(o *lenient.Options) { o.RefuseSubscribe = nil })
	s.Reload(s.config(shared))
	s.waitUp()
	office.Publish("cmd/all", 1, "again")
	device.Receive("again")
}

func TestAnACLThatGrantsATopicAndWithholdsItIsReported(t *testing.T) {
	t.Parallel()
	acl := testbed.WriteFile(t, t.TempDir(), "acl", "topic write cmd/#\ntopic chat\n")
	s := start(t, testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "acl_file " + acl}).Addr, "", shared)
	s.device(v311, "device").Publish("cmd/x", 1, "unheard")
	s.WaitAudit(testbed.Record{"rule": "shared.topic_silent", "topic": "cmd/#"})
}

func TestTheBrokerJudgesEachPasswordOnTheSide(t *testing.T) {
	t.Parallel()
	faults := lenient.WolfMQTT()
	faults.MaxClients = 3
	users := map[string]string{"wall": "link", "ann": "secret", "bob": "other"}
	s := onLenient(t, lenient.Options{Faults: faults, Users: users}, wolf, shared+"username = \"wall\"\npassword = \"link\"")
	s.waitUp()
	as := func(user, password, clientID string) packet.Connect {
		return probe.Login(probe.Persistent(v5, clientID), user, password)
	}
	testbed.Connect(t, s.Addr, as("ann", "secret", "meter")).Subscribe(1, "cmd/meter")
	s.expectRefusal(as("ann", "wrong", "meter"), packet.BadUsernameOrPassword)
	s.expectRefusal(as("bob", "other", "meter"), packet.NotAuthorized)
	s.expectRefusal(probe.Persistent(v5, "stranger"), packet.BadUsernameOrPassword)
	s.expectRefusal(as("ann", "secret", s.receivers("cmd/#")[0]), packet.ClientIdentifierNotValid)

	const fleet = 30
	before := len(s.broker.Received(packet.CONNECT))
	for i := range fleet {
		testbed.Connect(t, s.Addr, as("bob", "other", fmt.Sprint("common", i)))
	}
	if checks := len(s.broker.Received(packet.CONNECT)) - before; checks == 0 || checks >= fleet/2 {
		t.Errorf("one common login was checked %d times", checks)
	}
}

func TestAVerifiedClientCostsTheBrokerNoLogin(t *testing.T) {
	t.Parallel()
	users := filepath.Join(t.TempDir(), "users")
	testbed.Run(t, testbed.Need(t, "mosquitto_passwd"), "-c", "-b", users, "ann", "secret")
	s := onWolf(t, shared+fmt.Sprintf("[auth]\npassword_file = %q", users))
	s.waitUp()
	testbed.Connect(t, s.Addr, probe.Login(probe.Persistent(v5, "meter"), "ann", "secret"))
	s.expectRefusal(probe.Login(probe.Persistent(v5, "meter"), "ann", "wrong"), packet.BadUsernameOrPassword)
	if connects := s.broker.Received(packet.CONNECT); len(connects) != 2 {
		t.Errorf("the broker has had %d CONNECTs, want those of the link", len(connects))
	}
}

func TestRulesAndBlocksHoldOnASharedLink(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared+`
[policy]
[[rule]]
action = "deny"
on = ["publish", "receive"]
client_ids = ["guest"]
topics = ["cmd/secret"]`)
	guest, owner := s.device(v5, "guest", "cmd/#"), s.device(v5, "owner", "cmd/#")
	if refusal, _ := errors.AsType[*probe.RefusedError](guest.Raw.Publish(probe.Message("cmd/secret", 1, "forged"))); refusal == nil {
		t.Error("the rule lets a PUBLISH through")
	}
	owner.Publish("cmd/secret", 1, "hidden")
	owner.Publish("cmd/open", 1, "seen")
	owner.Receive("hidden", "seen")
	guest.Receive("seen")

	guest.Raw.Disconnect()
	s.waitAway(1)
	s.Do("blocks", "add", "client_id", "guest")
	s.WaitAudit(testbed.Record{"rule": "session.revoked", "client_id": "guest"})
	if session := s.inspect("guest"); session.Paused != "blocked" || !session.SharedLink {
		t.Errorf("the session is %+v", session)
	}
}

func TestMistakesInTheConfigOfASharedLink(t *testing.T) {
	t.Parallel()
	const links, allow = "links = \"shared\"\n", "\n[policy]\ndefault = \"allow\""
	for config, want := range map[string]string{
		shared + "[policy]\nmode = \"observe\"\ndefault = \"deny\"":                                                              "every device may do all that the link may",
		shared + "[[rule]]\nname = \"r\"\naction = \"deny\"\ntopics = [\"a\"]\non = [\"publish\"]\nmode = \"observe\"\n[policy]": "add rules that deny and are enforced",
		links + allow: "shared_topics: must be set",
		links + `shared_topics = ["cmd/#", "+/meter"]` + allow: `"cmd/#" and "+/meter" overlap`,
		links + `shared_topics = ["cmd/#/x"]` + allow:          "is not a topic filter",
		links + `shared_topics = ["$share/g/x"]` + allow:       "is a shared subscription",
		shared: `write default = "allow"`,
		shared + "[[rule]]\nclient_ids = [\"a\"]\nmax_messages = 5":        `write default = "allow"`,
		shared + "[sessions]\nhold = \"none\"" + allow:                     `hold = "none" under [sessions]`,
		shared + "[[rule]]\nclient_ids = [\"a\"]\nhold = \"none\"" + allow: `hold = "none" in rule[1]`,
	} {
		wall := testbed.NewWall(t)
		wall.Configure(wall.Config("127.0.0.1:1", config))
		output, err := exec.CommandContext(t.Context(), testbed.Binary(t), "check", "--config", wall.ConfigPath).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("for\n%s\ncheck says %s, want %s", config, output, want)
		}
	}
}
