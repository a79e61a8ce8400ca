package policy_test

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestNewRulesBindLiveConnections(t *testing.T) {
	t.Parallel()
	onEachPath(t, "", func(s scene) {
		device, guest, sender := s.connect("device"), s.connect("guest"), s.direct("sender")
		device.Subscribe(1, "admin/#", "open")
		sender.Publish("admin/x", 1, "before")
		device.Receive("before")

		s.reload(noAdmin + "[[rule]]\naction = 'deny'\non = ['connect']\nclient_ids = ['guest']")
		guest.ExpectClose()
		sender.Publish("admin/x", 1, "secret")
		sender.Publish("open", 1, "after")
		device.Receive("after")
	})
}

func TestAWillIsJudgedAgainAfterAReload(t *testing.T) {
	t.Parallel()
	onEachPathAt(t, []packet.Version{packet.V311}, "", func(s scene) {
		watcher, hello := s.watch(), s.hello("device")
		hello.Will = &packet.Will{Topic: []byte("admin/x"), Payload: []byte("will"), QoS: 1}
		device := testbed.Connect(s.T, s.wall.Addr, hello)
		s.reload(noAdmin)
		device.Raw.Drop()
		s.denied("no-admin")
		s.connect("device").Publish("open", 1, "after")
		watcher.Receive("after")
	})
}

func TestABacklogIsWithheldAfterAReload(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]string{"in mqttwall": "", "in the broker": "[sessions]\nhold = 'none'\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, hold, packet.V311, true)
			device, sender := s.connect("device"), s.direct("sender")
			device.Subscribe(1, "#")
			sender.Publish("admin/x", 1, "in flight")
			device.Peek("in flight")
			device.Raw.Drop()
			sender.Publish("open", 1, "first")
			sender.Publish("admin/x", 1, "secret")
			sender.Publish("open", 1, "last")

			s.reload(hold + noAdmin)
			s.connect("device").Receive("first", "last")
			s.denied("no-admin")
		})
	}
}

func TestRulesChooseWhoIsHeldAndTheirQuota(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
[sessions]
hold = "none"
[[rule]]
client_ids = ["meter-*"]
hold = "persistent"
max_messages = 2
`, packet.V311, true)
	for _, id := range []string{"meter-1", "browser"} {
		c := s.connect(id)
		c.Subscribe(1, "news")
		c.Raw.Disconnect()
	}
	s.direct("sender").Publish("news", 1, "1", "2", "3")
	s.wall.WaitAudit(testbed.Record{"event": "dropped", "client_id": "meter-1"})

	// The broker forgets its sessions, and with them the one that was not held.
	s.broker.Restart()
	s.connect("meter-1").Receive("2", "3")
	if s.connect("browser").Connack.SessionPresent {
		t.Error("the browser's session was held")
	}
}
