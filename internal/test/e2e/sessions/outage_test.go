package sessions_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestDevicesStayThroughAnOutage(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "")
		var readers []*testbed.Client
		for i := range 5 {
			reader := testbed.Connect(t, wall.Addr, probe.Persistent(v, fmt.Sprint("reader", i)))
			reader.Subscribe(2, "data")
			readers = append(readers, reader)
		}
		sensor := testbed.Connect(t, wall.Addr, probe.Persistent(v, "sensor"))

		broker.Stop()
		sensor.Publish("data", 1, numbers(20)...)
		sensor.Publish("data", 2, "last")
		// The broker comes back empty, so the readers' links must subscribe before the sensor's publishes.
		testbed.Must(t, broker.Start(lenient.Snapshot{}))

		for _, reader := range readers {
			reader.Receive(append(numbers(20), "last")...)
		}
	})
}

func TestStoredPublishesOutliveAKillAndNeedNoDevice(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "")
		broker.Change(func(o *lenient.Options) { o.IgnorePublishes = true })
		sensor := testbed.Connect(t, wall.Addr, probe.Persistent(v, "sensor"))
		sensor.Publish("data", 1, numbers(20)...)
		sensor.Raw.Disconnect()
		testbed.Eventually(t, "a full window", func() bool { return len(broker.Received(packet.PUBLISH)) >= 16 })

		wall.Kill()
		before := broker.Received(packet.PUBLISH)
		broker.Change(func(o *lenient.Options) { o.IgnorePublishes = false })
		wall.Start()

		testbed.WaitRouted(t, broker, "data", numbers(20)...)
		if len(before) != 16 {
			t.Fatalf("%d publishes were in flight, want max_inflight", len(before))
		}
		for i, again := range broker.Received(packet.PUBLISH)[16:32] {
			if !again.Publish.Dup || again.Publish.ID != before[i].Publish.ID {
				t.Errorf("%v was sent again as %v", before[i], again)
			}
		}
	})
}

func TestSubscribeInAnOutage(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "[sessions]\nsubscribe_wait = \"200ms\"")
	device := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, "device"))
	device.Subscribe(1, "known")
	broker.Stop()
	if codes := device.Subscribe(1, "known", "new"); codes[0] != packet.GrantedQoS1 || !codes[1].Failed() {
		t.Errorf("got %v, want the known filter granted and the new one failed", codes)
	}
}

func TestRetainedMessagesAreNotSentAgainUnasked(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "")
		retained := probe.Message("state", 0, "retained")
		retained.Retain = true
		broker.Inject(retained)
		device := testbed.Connect(t, wall.Addr, probe.Persistent(v, "device"))
		device.Subscribe(1, "state")
		device.Receive("retained")

		broker.Kick("device")
		wall.WaitAudit(testbed.Record{"event": "dropped", "rule": "retained.unasked"})
		publish(t, wall.Addr, "state", 1, "live")
		device.Receive("live")
	})
}

func TestBrokerLimitsAreKept(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "max_qos = 1")
		broker.Change(func(o *lenient.Options) { o.CloseOnQoS2 = true })
		longWill := strings.Repeat("w", 1000)
		device := testbed.Connect(t, wall.Addr, withWill(probe.Persistent(v, "device"), "will", longWill))

		if codes := device.Subscribe(2, numbers(30)...); len(codes) != 30 || codes[29] != packet.GrantedQoS1 {
			t.Errorf("30 filters gave %v", codes)
		}
		device.Publish("data", 2, "downgraded")
		testbed.WaitRouted(t, broker, "data", "downgraded")

		tooLarge := probe.Message("data", 0, strings.Repeat("x", 5000))
		device.Send(&tooLarge)
		device.ExpectClose()
		testbed.WaitRouted(t, broker, "will", longWill)
		testbed.WaitRouted(t, broker, "data", "downgraded")
	})
}

func TestPoisonBecomesADeadLetter(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "")
		broker.Change(func(o *lenient.Options) { o.HangUpOn = []string{"poison"} })
		device := testbed.Connect(t, wall.Addr, probe.Persistent(v, "device"))
		device.Publish("poison", 1, "x")
		device.Publish("data", 1, "behind")
		wall.WaitAudit(testbed.Record{"event": "dead_letter", "rule": "broker.hung_up", "topic": "poison"})
		testbed.WaitRouted(t, broker, "data", "behind")
	})
}

func TestFullQueueTowardTheBrokerWithholdsAcknowledgements(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "[sessions]\nmax_messages = 2")
	device := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, "device"))
	broker.Stop()
	device.Publish("data", 1, "0", "1")
	parked := probe.Message("data", 1, "2")
	parked.ID = 99
	device.Send(&parked)
	requireNoMessage(t, device)

	testbed.Must(t, broker.Start(lenient.Snapshot{}))
	testbed.Must(t, device.Raw.AwaitAck(packet.PUBACK, parked.ID))
	testbed.WaitRouted(t, broker, "data", numbers(3)...)
}

func TestOversizedMessageDoesNotBlockTheLink(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"upstream": "", "limits": "[limits]\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{})
			wall := testbed.StartWall(t, broker.Addr, config+`max_packet_size = "4KiB"`)
			device := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, "device"))
			device.Subscribe(2, "cmd")
			publish(t, broker.Addr, "cmd", 2, strings.Repeat("x", 300_000), "behind")
			device.Receive("behind")
			wall.WaitAudit(testbed.Record{"event": "dropped", "rule": "message.over_limit", "topic": "cmd"})
		})
	}
}

func TestAHeldDeviceKeepsItsConnectionOverTrailingBytesThatAreOnlyObserved(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "[validation]\nmode = \"observe\"")
	device := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, "dev"))
	device.Subscribe(1, "cmd")
	broker.Inject(probe.Message("cmd", 1, "order"))
	device.SendHex(fmt.Sprintf("40 03 %04x 00", uint16(device.Peek("order").ID)))
	wall.WaitAudit(testbed.Record{"check": "packet.trailing", "action": "log"})
	device.Ping()
}
