package parity_test

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// withTab is valid MQTT, but mosquitto hangs up on a control character.
const withTab = "a\tb"

// hangUpScene has an application that reads "data" straight from mosquitto.
type hangUpScene struct {
	wall        *node
	application *testbed.Client
}

func startHangUpScene(t *testing.T) hangUpScene {
	t.Helper()
	broker := startMosquitto(t, "")
	return hangUpScene{startNode(t, broker.Addr, ""), subscriber(t, broker.Addr, probe.Clean(packet.V311, "application"), "data")}
}

// deviceWithWill would be disconnected if a hang-up were taken for an outage.
func deviceWithWill(v packet.Version, topic string, qos packet.QoS) packet.Connect {
	return withWill(probe.Persistent(v, "device"), packet.Will{QoS: qos, Topic: []byte(topic), Payload: []byte("offline")})
}

// requireUnharmed requires that the device is still connected, and that its traffic passes both ways.
func (s hangUpScene) requireUnharmed(t *testing.T, device *testbed.Client) {
	t.Helper()
	s.wall.waitReplayed(1)
	device.Publish("data", 0, "QoS 0")
	device.Publish("data", 1, "QoS 1")
	receiveAll(t, s.application, "QoS 0", "QoS 1")
	s.application.Publish("cmd", 1, "command")
	receiveAll(t, device, "command")
	device.Ping()
	s.wall.requireNotAudited(testbed.Record{"rule": "session.reconnect"})
	s.wall.requireNotAudited(testbed.Record{"event": "dead_letter", "topic": "data"})
}

func TestFilterThatTheBrokerHangsUpOnFailsAlone(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		s := startHangUpScene(t)
		device := subscriber(t, s.wall.Addr, deviceWithWill(v, "status", 1), "cmd")

		if code := device.Subscribe(1, withTab)[0]; !code.Failed() {
			t.Fatalf("the filter got %v", code)
		}

		var cause string
		testbed.Eventually(t, "the failure to be audited", func() bool {
			for _, rule := range []string{"link.filter_refused", "session.subscribe_wait"} {
				if s.wall.audited(testbed.Record{"rule": rule}) > 0 {
					cause = rule
				}
			}
			return cause != ""
		})
		if cause != "link.filter_refused" {
			t.Fatalf("the filter failed only through %s", cause)
		}
		s.requireUnharmed(t, device)
		if filters := s.wall.session("device").Filters; len(filters) != 1 {
			t.Errorf("the session has the filters %v, want only the first", filters)
		}
	})
}

func TestQoS1PublishThatTheBrokerHangsUpOnIsSetAside(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		s := startHangUpScene(t)
		device := subscriber(t, s.wall.Addr, deviceWithWill(v, "status", 1), "cmd")

		device.Publish(withTab, 1, "x")
		device.Publish("data", 1, "behind")

		s.wall.WaitAudit(testbed.Record{"event": "dead_letter", "rule": "broker.hung_up", "topic": withTab})
		receiveAll(t, s.application, "behind")
		s.requireUnharmed(t, device)
	})
}

func TestQoS0TopicThatTheBrokerHangsUpOnIsDropped(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		s := startHangUpScene(t)
		device := subscriber(t, s.wall.Addr, deviceWithWill(v, "status", 1), "cmd")

		// The device goes on as firmware does, with a good message behind each bad one.
		for _, reading := range numbered("reading", 5) {
			device.Publish(withTab, 0, "x")
			device.Publish("data", 1, reading)
			receiveAll(t, s.application, reading)
			s.wall.waitReplayed(1)
		}

		s.wall.WaitAudit(testbed.Record{"rule": "qos0.broker_hangs_up", "topic": withTab})
		device.Publish(withTab, 0, "x")
		s.requireUnharmed(t, device)
	})
}

func TestWillThatTheBrokerHangsUpOnIsGivenUp(t *testing.T) {
	eachCase(t, map[string]packet.QoS{"QoS 0": 0, "QoS 1": 1}, func(t *testing.T, v packet.Version, qos packet.QoS) {
		s := startHangUpScene(t)
		connect := deviceWithWill(v, withTab, qos)
		subscriber(t, s.wall.Addr, connect, "cmd").Raw.Drop()

		testbed.Eventually(t, "the will to be audited", func() bool {
			return s.wall.audited(testbed.Record{"rule": "broker.hung_up", "topic": withTab})+
				s.wall.audited(testbed.Record{"rule": "qos0.broker_hangs_up", "topic": withTab}) > 0
		})
		s.requireUnharmed(t, testbed.Resume(t, s.wall.Addr, connect))
	})
}
