package parity_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// firmware has the retained will "offline", and publishes a retained QoS 0
// "online" after each CONNACK and only then.
type firmware struct {
	*testbed.Client
	t       *testing.T
	addr    string
	connect packet.Connect
	topic   string
}

func startFirmware(t *testing.T, addr string, v packet.Version, clientID string) *firmware {
	t.Helper()
	f := &firmware{t: t, addr: addr, topic: "status/" + clientID}
	f.connect = withWill(probe.Persistent(v, clientID), packet.Will{QoS: 1, Retain: true, Topic: []byte(f.topic), Payload: []byte("offline")})
	f.announce()
	return f
}

func (f *firmware) announce() {
	f.t.Helper()
	f.Client = testbed.Connect(f.t, f.addr, f.connect)
	publishRetained(f.t, f.Client, f.topic, "online")
}

// stayConnected connects again if the connection has ended.
func (f *firmware) stayConnected() {
	f.t.Helper()
	if f.Raw.Ping() != nil {
		f.announce()
	}
}

// waitOnline keeps the device connected until a new subscriber is told that it is online.
func (f *firmware) waitOnline(broker string) {
	f.t.Helper()
	watcher := testbed.Connect(f.t, broker, probe.Clean(packet.V311, "watcher"))
	var status string
	online := rig.Poll(f.t.Context(), func() bool {
		f.stayConnected()
		watcher.Subscribe(0, f.topic)
		watcher.Ping()
		for len(watcher.Raw.Aside()) > 0 {
			if message := watcher.Expect(packet.PUBLISH).Publish; message.Retain {
				status = string(message.Payload)
			}
		}
		return status == "online"
	})
	if !online {
		f.t.Fatalf("the device is connected, and its retained status is %q", status)
	}
}

func afterOutage(value string) string { return fmt.Sprintf("[sessions]\nafter_outage = %q", value) }

// restartEmpty makes an outage that every node sees, and after which the broker has no state.
func restartEmpty(t *testing.T, broker *lenient.Server, nodes ...*node) {
	t.Helper()
	broker.Stop()
	for _, n := range nodes {
		n.waitLinksUp(0)
	}
	testbed.Must(t, broker.Start(lenient.Snapshot{}))
}

func TestDeviceThatReconnectsInAnOutageEndsOnline(t *testing.T) {
	// With "stay" the device never announces itself again, so the stored announcement must do.
	configs := map[string]string{"default": "", "stay": afterOutage("stay")}
	eachCase(t, configs, func(t *testing.T, v packet.Version, config string) {
		broker := startMosquitto(t, "")
		wall := startNode(t, broker.Addr, config)
		device := startFirmware(t, wall.Addr, v, "device")
		broker.Stop()
		wall.waitLinksUp(0)

		device.Raw.Drop()
		device.announce()
		broker.Start()

		wall.waitReplayed(1)
		device.waitOnline(broker.Addr)
	})
}

func TestConnectedDeviceIsOnlineAgainAfterTheBrokerRestartsEmpty(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := startMosquitto(t, "")
		wall := startNode(t, broker.Addr, "")
		device := startFirmware(t, wall.Addr, v, "device")
		device.waitOnline(broker.Addr)

		broker.Restart()

		device.waitOnline(broker.Addr)
		wall.WaitAudit(testbed.Record{"rule": "session.reconnect", "client_id": "device"})
	})
}

func TestAfterOutageReconnectDisconnectsEveryDeviceOnceAndSendsNoWill(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := testbed.StartLenient(t, lenient.Options{})
		wall := startNode(t, broker.Addr(), afterOutage("reconnect"))
		plain := testbed.Connect(t, wall.Addr, probe.Persistent(v, "plain"))
		device := startFirmware(t, wall.Addr, v, "device")
		testbed.WaitRouted(t, broker, device.topic, "online")

		restartEmpty(t, broker, wall)

		plain.ExpectClose()
		wall.WaitAudit(testbed.Record{"rule": "session.reconnect", "client_id": "plain"})
		plain = testbed.Resume(t, wall.Addr, probe.Persistent(v, "plain"))
		device.ExpectClose()
		device.announce()
		testbed.WaitRouted(t, broker, device.topic, "online", "online")
		wall.waitReplayed(2)
		plain.Ping()
		device.Ping()
	})
}

func TestAfterOutageStayDisconnectsNobody(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := testbed.StartLenient(t, lenient.Options{})
		wall := startNode(t, broker.Addr(), afterOutage("stay"))
		device := startFirmware(t, wall.Addr, v, "device")
		// A node with the default setting shows when a disconnect would have been due.
		control := startNode(t, broker.Addr(), "")
		disconnected := startFirmware(t, control.Addr, v, "control")
		plain := testbed.Connect(t, control.Addr, probe.Persistent(v, "plain"))

		restartEmpty(t, broker, wall, control)
		wall.waitReplayed(1)
		control.waitReplayed(2)
		disconnected.ExpectClose()

		device.Publish("data", 1, "stay")
		testbed.WaitRouted(t, broker, "data", "stay")
		device.Ping()
		wall.requireNotAudited(testbed.Record{"rule": "session.reconnect"})
		plain.Ping() // By default, a device with nothing to announce stays too.
	})
}
