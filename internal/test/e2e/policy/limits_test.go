package policy_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func burst(count int, payload string) []probe.Packet {
	m := probe.Message("t", 0, payload)
	return slices.Repeat([]probe.Packet{&m}, count)
}

func TestAFastClientIsSlowedAndLosesNothing(t *testing.T) {
	t.Parallel()
	onEachPath(t, "[policy]\nmessages_per_second = 100", func(s scene) {
		watcher, device, start := s.watch(), s.connect("device"), time.Now()
		device.Send(burst(132, "x")...)
		watcher.Receive(slices.Repeat([]string{"x"}, 132)...)
		if took := time.Since(start); took < 300*time.Millisecond {
			s.Errorf("32 messages beyond the burst took only %v", took)
		}
		device.Ping()
		s.wall.WaitAudit(testbed.Record{"rule": guard.MessageRateRule})
	})
}

func TestAFastClientIsClosedUnlessARuleLiftsItsRate(t *testing.T) {
	t.Parallel()
	onEachPath(t, `
[policy]
bytes_per_second = 200
over_rate = "close"
[[rule]]
client_ids = ["backend"]
bytes_per_second = 0
`, func(s scene) {
		backend, device := s.connect("backend"), s.connect("device")
		backend.Send(burst(100, strings.Repeat("x", 100))...)
		backend.Ping()
		device.Send(burst(100, strings.Repeat("x", 100))...)
		frames := device.ExpectClose()
		if s.version == packet.V5 && (len(frames) != 1 || !frames[0].Disconnect.Code.Failed()) {
			s.Errorf("got %v, want a DISCONNECT that says why", frames)
		}
		s.denied(guard.ByteRateRule)
	})
}

func TestSubscriptionAndTopicLimits(t *testing.T) {
	t.Parallel()
	onEachPath(t, "[policy]\nmax_subscriptions = 2\nmax_topic_depth = 2\nmax_topic_length = 5", func(s scene) {
		watcher, device := s.watch(), s.connect("device")
		got := device.Subscribe(0, "a", "a/b/c", "b", "c")
		want := []packet.Code{0, s.pick(subackFailure, packet.NotAuthorized), 0, s.pick(subackFailure, packet.QuotaExceeded)}
		if !slices.Equal(got, want) {
			s.Fatalf("got %v, want %v", got, want)
		}
		s.equal("the same filter again", device.Subscribe(0, "a")[0], packet.Success)
		testbed.Must(s.T, device.Raw.Unsubscribe("a"))
		s.equal("a freed place", device.Subscribe(0, "c")[0], packet.Success)
		s.denied(guard.SubscriptionsRule)

		refusal(s.T, device, probe.Message("longer", 1, "denied"))
		device.Publish("short", 1, "allowed")
		watcher.Receive("allowed")
	})
}

// shutOut reports whether a connection is closed without an answer.
func (s scene) shutOut(id string) bool {
	c := testbed.Dial(s.T, s.wall.Addr)
	defer c.Raw.Drop()
	_, err := c.Raw.Connect(s.hello(id))
	return errors.Is(err, probe.ErrClosed)
}

const exemptLoopback = "exempt_networks = ['127.0.0.0/8']\n"

func TestConnectionsPerAddress(t *testing.T) {
	t.Parallel()
	const limit = "[policy]\nmax_connections_per_address = 2\n"
	onEachPathAt(t, []packet.Version{packet.V311}, "", func(s scene) {
		first, _ := s.connect("first"), s.connect("second")
		s.reload(limit)
		if !s.shutOut("third") {
			s.Fatal("a third connection got in")
		}
		s.denied(string(guard.TooManyConnections))
		s.reload(limit + exemptLoopback)
		if s.shutOut("third") {
			s.Fatal("an exempt address was refused")
		}
		s.reload(limit)
		first.Raw.Disconnect()
		testbed.Eventually(s.T, "the place to be freed", func() bool { return !s.shutOut("third") })
	})
}

func TestConnectsPerMinute(t *testing.T) {
	t.Parallel()
	s := newScene(t, "", packet.V311, false)
	s.reload("[policy]\nconnects_per_minute = 1")
	first := s.connect("first")
	if !s.shutOut("second") {
		t.Error("a second connection got in")
	}
	s.denied(string(guard.ConnectingTooOften))
	first.Ping()
}

func TestRepeatedViolationsEarnABan(t *testing.T) {
	t.Parallel()
	const bans = "[bans]\nviolations = 2\nwindow = '1h'\n"
	onEachPathAt(t, []packet.Version{packet.V311}, bans, func(s scene) {
		neighbour := s.connect("neighbour")
		for range 2 {
			c := s.connect("device")
			c.SendHex("32 06 00 01 74 00 00 78")
			c.ExpectClose()
		}
		s.wall.WaitAudit(testbed.Record{"event": "banned"})
		if !s.shutOut("device") {
			s.Fatal("a banned address got in")
		}
		neighbour.Ping()
		s.reload(bans + "[policy]\n" + exemptLoopback)
		s.connect("device")
	})
}

func TestFailedLoginsEarnABanThatEnds(t *testing.T) {
	t.Parallel()
	for name, held := range map[string]bool{"relayed": false, "held": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: map[string]string{"ann": "right"}})
			wall := testbed.StartWall(t, broker.Addr, "[bans]\nfailed_logins = 2\nwindow = '1h'\nduration = '1s'")
			s := scene{t, broker, wall, packet.V311, held}
			for range 2 {
				s.equal("a wrong password", s.login(probe.Login(s.hello("device"), "ann", "wrong")), packet.NotAuthorized)
			}
			wall.WaitAudit(testbed.Record{"event": "banned"})
			testbed.Eventually(t, "the ban to end", func() bool {
				_, err := testbed.Dial(t, wall.Addr).Raw.Connect(probe.Login(s.hello("device"), "ann", "right"))
				return err == nil
			})
		})
	}
}
