package policy_test

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func (s scene) subscribeWithWrongFlags(id string) *testbed.Client {
	c := s.connect(id)
	frame := c.Raw.Subscription(1, "t").Append(nil, s.version)
	frame[0] &= 0xf0
	testbed.Must(s.T, c.Raw.SendRaw(frame))
	return c
}

// mosquitto closes on the wrong flags, so its SUBACK shows the repair.
func TestAnExceptionRepairsForItsGroupUntilItEnds(t *testing.T) {
	t.Parallel()
	onEachPath(t, `
[[exception]]
checks = ["subscribe.flags"]
action = "repair"
client_ids = ["old-*"]
until = 2999-01-01
[[exception]]
checks = ["subscribe.flags"]
action = "repair"
client_ids = ["overdue"]
until = 2020-01-01
`, func(s scene) {
		s.equal("the repaired subscription", s.subscribeWithWrongFlags("old-1").Expect(packet.SUBACK).Suback.Codes[0], packet.GrantedQoS1)
		s.wall.WaitAudit(testbed.Record{"check": "subscribe.flags", "client_id": "old-1", "action": "repair"})
		for _, id := range []string{"new-1", "overdue"} {
			s.subscribeWithWrongFlags(id).ExpectClose()
			s.wall.WaitAudit(testbed.Record{"check": "subscribe.flags", "client_id": id, "action": "close"})
		}
	})
}

func TestAnExceptionByIDCoversTheConnectItself(t *testing.T) {
	t.Parallel()
	onEachPath(t, "[[exception]]\nchecks = ['connect.flags']\naction = 'repair'\nclient_ids = ['old']", func(s scene) {
		for id, admitted := range map[string]bool{"old": true, "new": false} {
			c, hello := testbed.Dial(s.T, s.wall.Addr), s.hello(id)
			frame := hello.Append(nil)
			frame[0] |= 0x02
			c.Raw.Version = s.version
			testbed.Must(s.T, c.Raw.SendRaw(frame))
			if f, err := c.Raw.Expect(packet.CONNACK); (err == nil && f.Connack.Code == packet.Success) != admitted {
				s.Errorf("%s: got %v, %v", id, f, err)
			}
		}
	})
}

func TestAnExceptionForAnUpstream(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{})
	wall := testbed.StartWall(t, broker.Addr(), "[[exception]]\nchecks = ['string.utf8']\naction = 'log'\nupstreams = ['main']")
	device := testbed.Connect(t, wall.Addr, probe.Clean(packet.V311, "device"))
	device.Subscribe(0, "#")
	broker.Inject(probe.Message("\xff", 0, "passes"))
	device.Receive("passes")
	device.Publish("\xff", 0, "the device has no exception")
	device.ExpectClose()
}
