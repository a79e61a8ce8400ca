package versions_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// pair is a client's version in front of a broker that has only one.
type pair struct{ client, broker packet.Version }

func TestEveryPairOfVersions(t *testing.T) {
	t.Parallel()
	for _, client := range allVersions {
		for _, broker := range allVersions {
			p := pair{client, broker}
			for name, test := range map[string]func(*testing.T, scene){
				"each QoS": p.eachQoS, "retained": p.retained, "will": p.will, "session": p.session, "codes": p.codes, "bridge": p.bridge,
			} {
				t.Run(fmt.Sprintf("%s on %s/%s", client, broker, name), func(t *testing.T) {
					t.Parallel()
					test(t, newScene(t, lenient.Options{Faults: speaking(broker)}, fmt.Sprintf("versions = [%q]", broker)))
				})
			}
		}
	}
}

func (p pair) eachQoS(t *testing.T, s scene) {
	device, office := s.connect(probe.Clean(p.client, "device")), s.office(p.broker)
	device.Subscribe(2, "down")
	office.Subscribe(2, "up")
	for qos := range packet.QoS(3) {
		device.Publish("up", qos, "reading")
		expectMessage(t, office, "reading", qos, false)
		office.Publish("down", qos, "command")
		expectMessage(t, device, "command", qos, false)
	}
	device.Raw.Disconnect()
	testbed.Eventually(t, "the clean session to end on the broker", func() bool { return !s.broker.Session("device").Exists })
}

func (p pair) retained(t *testing.T, s scene) {
	device, office := s.connect(probe.Clean(p.client, "device")), s.office(p.broker)
	testbed.Must(t, office.Raw.Publish(retained("down", "setting")))
	device.Subscribe(1, "down")
	expectMessage(t, device, "setting", 1, true)

	testbed.Must(t, device.Raw.Publish(retained("up", "state")))
	testbed.WaitRouted(t, s.broker, "up", "state")
	office.Subscribe(1, "up")
	expectMessage(t, office, "state", 1, true)
}

func (p pair) will(t *testing.T, s scene) {
	office, connect := s.office(p.broker), probe.Clean(p.client, "device")
	office.Subscribe(2, "status")
	connect.Will = &packet.Will{Topic: []byte("status"), Payload: []byte("unwanted"), QoS: 1}
	s.connect(connect).Raw.Disconnect()
	connect.Will.Payload = []byte("offline")
	s.connect(connect).Raw.Drop()
	expectMessage(t, office, "offline", 1, false)
}

func (p pair) session(t *testing.T, s scene) {
	device, office := s.connect(probe.Persistent(p.client, "device")), s.office(p.broker)
	device.Subscribe(2, "down")
	device.Raw.Disconnect()
	office.Publish("down", 1, "first")
	office.Publish("down", 2, "second")
	testbed.WaitMetric(t, s.admin, `mqttwall_queued_messages{to="device",upstream="main"} 2`)
	s.Restart()

	device = s.connect(probe.Persistent(p.client, "device"))
	if want := p.client != packet.V31; device.Connack.SessionPresent != want {
		t.Errorf("Session Present is %t, want %t", device.Connack.SessionPresent, want)
	}
	expectMessage(t, device, "first", 1, false)
	expectMessage(t, device, "second", 2, false)
	office.Publish("down", 1, "third")
	device.Receive("third")
}

func (p pair) codes(t *testing.T, s scene) {
	for _, reason := range []packet.Code{packet.ClientIdentifierNotValid, packet.ServerUnavailable, packet.BadUsernameOrPassword, packet.NotAuthorized} {
		s.broker.Change(func(o *lenient.Options) { o.Refusal.Code = reason })
		s.expectRefusal(probe.Clean(p.client, "device"), reason)
	}
	s.broker.Change(func(o *lenient.Options) { o.Refusal.Code, o.RefuseSubscribe = packet.Success, []string{"secret"} })
	failure := packet.UnspecifiedError
	if p == (pair{packet.V5, packet.V5}) {
		failure = packet.NotAuthorized
	}
	filters := []packet.Subscription{{Filter: []byte("secret")}, {Filter: []byte("open"), QoS: 1}}
	expectSuback(t, s.connect(probe.Clean(p.client, "device")), nil, filters, failure, packet.GrantedQoS1)
}

func (p pair) bridge(_ *testing.T, s scene) {
	connect := probe.Clean(p.client, "branch")
	connect.Bridge = true
	bridge, office := s.connect(connect), s.office(p.broker)
	bridge.Subscribe(2, "#")
	office.Subscribe(2, "talk")
	for qos := range packet.QoS(3) {
		bridge.Publish("talk", qos, "question")
		office.Receive("question")
		office.Publish("talk", qos, "answer")
		office.Receive("answer")
		bridge.Receive("answer")
	}
}
