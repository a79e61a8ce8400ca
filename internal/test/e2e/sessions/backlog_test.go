package sessions_test

import (
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestPahoGetsTheBacklogThatTheBrokerWouldLose(t *testing.T) {
	brokers := map[string]func(*testing.T) *testbed.Wall{
		"no queue": func(t *testing.T) *testbed.Wall {
			_, wall := beforeWolf(t, "")
			return wall
		},
		"mosquitto with a short queue": func(t *testing.T) *testbed.Wall {
			broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "max_queued_messages 5"})
			return testbed.StartWall(t, broker.Addr, "")
		},
	}
	t.Parallel()
	for name, start := range brokers {
		t.Run(name, func(t *testing.T) {
			eachVersion(t, func(t *testing.T, v packet.Version) {
				wall := start(t)
				options := testbed.PahoOptions{Version: uint8(v), ClientID: "device", Persistent: true}
				device := testbed.ConnectPaho(t, wall.Addr, options)
				device.Subscribe("cmd/#", 2)
				device.Disconnect()

				// More than mosquitto would queue, and fewer than it lets a slow link fall behind by.
				publish(t, wall.Addr, "cmd/a", 1, numbers(9)...)
				publish(t, wall.Addr, "cmd/a", 2, numbers(9)...)

				if device = testbed.ConnectPaho(t, wall.Addr, options); !device.SessionPresent {
					t.Error("the session is not present")
				}
				device.Expect(numbers(9)...)
				device.Expect(numbers(9)...)
			})
		})
	}
}

func TestMosquittoSubGetsItsBacklog(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "max_queued_messages 5"})
			wall := testbed.StartWall(t, broker.Addr, "")
			host, port, _ := strings.Cut(wall.Addr, ":")
			sub := []string{"-h", host, "-p", port, "-V", version, "-c", "-i", "device", "-q", "1", "-t", "cmd"}
			testbed.Run(t, "mosquitto_sub", append(sub, "-E")...)
			for _, payload := range numbers(8) {
				testbed.MosquittoPub(t, wall.Addr, "-V", version, "-c", "-i", "sender", "-q", "1", "-t", "cmd", "-m", payload)
			}
			got := testbed.Run(t, "mosquitto_sub", append(sub, "-C", "8")...)
			if want := strings.Join(numbers(8), "\n") + "\n"; got != want {
				t.Errorf("mosquitto_sub printed %q, want %q", got, want)
			}
		})
	}
}

func TestUnacknowledgedComeFirstWithDupAfterAKill(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker, wall := beforeWolf(t, "")
		connect := probe.Persistent(v, "device")
		device := testbed.Connect(t, wall.Addr, connect)
		device.Subscribe(2, "cmd")
		publish(t, wall.Addr, "cmd", 1, "unacknowledged")
		publish(t, wall.Addr, "cmd", 2, "received")
		first, second := device.Peek("unacknowledged"), device.Peek("received")
		testbed.Must(t, device.Raw.SendAck(packet.PUBREC, second.ID))
		device.Expect(packet.PUBREL)
		device.Raw.Drop()
		publish(t, wall.Addr, "cmd", 1, "backlog")
		waitStored(t, broker, "device", 3)

		wall.Kill()
		wall.Start()

		device = testbed.Resume(t, wall.Addr, connect)
		if p := device.Expect(packet.PUBLISH).Publish; !p.Dup || first.Dup || p.ID != first.ID || string(p.Payload) != "unacknowledged" {
			t.Errorf("got %+v, want %+v again with DUP", p, first)
		}
		if id := device.Expect(packet.PUBREL).Ack.ID; id != second.ID {
			t.Errorf("PUBREL has id %d, want %d", id, second.ID)
		}
		if p := device.Expect(packet.PUBLISH).Publish; p.Dup || string(p.Payload) != "backlog" {
			t.Errorf("got %+v, want the backlog without DUP", p)
		}
	})
}

func TestLongBacklogOfLargeMessages(t *testing.T) {
	t.Parallel()
	broker, wall := beforeWolf(t, "")
	connect := probe.Persistent(packet.V5, "device")
	subscribeAndLeave(t, wall.Addr, connect)
	payloads := numbers(1500)
	for i := range payloads {
		payloads[i] += strings.Repeat("x", 3000)
		message := probe.Message("cmd", 1, payloads[i])
		broker.Inject(message)
	}
	waitStored(t, broker, "device", len(payloads))
	testbed.Resume(t, wall.Addr, connect).Receive(payloads...)
}

func TestOverflowIsAudited(t *testing.T) {
	t.Parallel()
	for overflow, kept := range map[string][]string{"oldest": {"2", "3", "4"}, "newest": {"0", "1", "2"}} {
		t.Run(overflow, func(t *testing.T) {
			t.Parallel()
			broker, wall := beforeWolf(t, "[sessions]\nmax_messages = 3\noverflow = \""+overflow+"\"")
			connect := probe.Persistent(packet.V311, "device")
			subscribeAndLeave(t, wall.Addr, connect)
			publish(t, wall.Addr, "cmd", 1, numbers(5)...)
			waitStored(t, broker, "device", 5)
			wall.WaitAudit(testbed.Record{"event": "dropped", "rule": "queue.overflow", "client_id": "device", "topic": "cmd"})
			wall.Restart() // which waits for the trimming
			device := testbed.Resume(t, wall.Addr, connect)
			device.Receive(kept...)
			requireNoMessage(t, device)
		})
	}
}

func TestTimedResendTowardA3xDevice(t *testing.T) {
	t.Parallel()
	_, wall := beforeWolf(t, "[sessions]\nresend_after = \"50ms\"")
	device := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, "device"))
	device.Subscribe(1, "cmd")
	publish(t, wall.Addr, "cmd", 1, "again")
	if first, second := device.Peek("again"), device.Peek("again"); first.Dup || !second.Dup || first.ID != second.ID {
		t.Errorf("got %+v and then %+v", first, second)
	}
}

func TestPropertiesSurviveAndAliasesAreResolved(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{})
	wall := testbed.StartWall(t, broker.Addr, "")
	connect := probe.Persistent(packet.V5, "device")
	subscribeAndLeave(t, wall.Addr, connect)

	sender := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V5, ""))
	if id, _ := sender.Connack.Properties.Bytes(packet.AssignedClientIdentifier); len(id) == 0 {
		t.Error("no client id was assigned")
	}
	message := probe.Message("cmd", 1, "named")
	message.Properties = packet.Properties{}.WithUint(packet.TopicAlias, 1)
	testbed.Must(t, sender.Raw.Publish(message))
	message.Topic, message.Payload = nil, []byte("aliased")
	message.Properties = message.Properties.WithBytes(packet.CorrelationData, []byte("42")).WithUint(packet.MessageExpiryInterval, 600)
	testbed.Must(t, sender.Raw.Publish(message))

	device := testbed.Resume(t, wall.Addr, connect)
	device.Receive("named")
	got := device.Peek("aliased")
	correlation, _ := got.Properties.Bytes(packet.CorrelationData)
	expiry, _ := got.Properties.Uint(packet.MessageExpiryInterval)
	if string(got.Topic) != "cmd" || string(correlation) != "42" || expiry == 0 || expiry > 600 {
		t.Errorf("got topic %q, correlation data %q and expiry %d", got.Topic, correlation, expiry)
	}
}
