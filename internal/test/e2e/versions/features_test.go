package versions_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/session/echo"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var likeWolfMQTT = lenient.Options{Faults: lenient.WolfMQTT()}

var (
	plain       = packet.Subscription{Filter: []byte("plain"), QoS: 1}
	shared      = packet.Subscription{Filter: []byte("$share/group/jobs"), QoS: 1}
	noLocal     = packet.Subscription{Filter: []byte("chat"), QoS: 1, NoLocal: true}
	asPublished = packet.Subscription{Filter: []byte("mirror"), QoS: 1, RetainAsPublished: true}
	noRetained  = packet.Subscription{Filter: []byte("fresh"), QoS: 1, RetainHandling: 2}
)

// onBrokersWithout5 runs test on a broker that has no 5.0, and on one that ignores its features.
func onBrokersWithout5(t *testing.T, test func(t *testing.T, s scene)) {
	t.Parallel()
	t.Run("3.1.1", func(t *testing.T) { test(t, newScene(t, lenient.Options{Faults: speaking(packet.V311)}, only311)) })
	t.Run("wolfMQTT", func(t *testing.T) { test(t, newScene(t, likeWolfMQTT, wolf)) })
}

func TestAHeldDeviceIsGrantedOnlyWhatWorks(t *testing.T) {
	onBrokersWithout5(t, func(t *testing.T, s scene) {
		device := s.connect(probe.Persistent(packet.V5, "device"))
		expectProperty(t, device.Connack.Properties, packet.SharedSubscriptionAvailable, 0)
		expectSuback(t, device, identified(7), []packet.Subscription{shared, noLocal, asPublished, noRetained},
			packet.SharedSubscriptionsNotSupported, packet.GrantedQoS1, packet.ImplementationSpecificError, packet.GrantedQoS1)
		s.WaitAudit(testbed.Record{"rule": "upstream.lacks", "topic": string(shared.Filter)})

		device.Publish("chat", 1, "own")
		s.waitWithheld("echo", 1)
		s.office(packet.V311).Publish("chat", 1, "foreign")
		expectProperty(t, device.Peek("foreign").Properties, packet.SubscriptionIdentifier, 7)
	})
}

func TestWhatAConnectReliesOnIsSupplied(t *testing.T) {
	onBrokersWithout5(t, func(t *testing.T, s scene) {
		if id, _ := s.connect(probe.Clean(packet.V5, "")).Connack.Properties.Bytes(packet.AssignedClientIdentifier); len(id) == 0 {
			t.Error("a client without an id was not told one")
		}
		office := s.office(packet.V311)
		office.Subscribe(0, "status")
		typed := probe.Clean(packet.V5, "typed")
		typed.Will = &packet.Will{Topic: []byte("status"), Payload: []byte("offline"), Properties: packet.Properties{}.WithBytes(packet.ContentType, []byte("text/plain"))}
		s.connect(typed).Raw.Drop()
		office.Receive("offline")

		narrow := probe.Clean(packet.V5, "narrow")
		narrow.Properties = narrow.Properties.WithUint(packet.ReceiveMaximum, 1)
		device := s.connect(narrow)
		device.Subscribe(1, "down")
		office.Publish("down", 1, "first", "second")
		first := device.Peek("first")
		testbed.WaitMetric(t, s.admin, `mqttwall_queued_messages{to="device",upstream="main"} 2`)
		if device.Ping(); len(device.Raw.Aside()) > 0 {
			t.Fatalf("beyond its Receive Maximum the device got %v", device.Raw.Aside())
		}
		testbed.Must(t, device.Raw.Acknowledge(first))
		device.Receive("second")
	})
}

func TestARelayedClientIsNotMisled(t *testing.T) {
	t.Parallel()
	s := newScene(t, likeWolfMQTT, wolf)
	client := s.connect(probe.Clean(packet.V5, "relayed"))
	s.waitHeld(0)
	expectProperty(t, client.Connack.Properties, packet.SharedSubscriptionAvailable, 0)
	expectProperty(t, client.Connack.Properties, packet.SubscriptionIdentifierAvailable, 0)
	const unsupported = packet.ImplementationSpecificError
	expectSuback(t, client, nil, []packet.Subscription{shared, noLocal, plain, asPublished, noRetained},
		packet.SharedSubscriptionsNotSupported, unsupported, packet.GrantedQoS1, unsupported, unsupported)
	expectSuback(t, client, identified(7), []packet.Subscription{plain}, packet.SubscriptionIdentifiersNotSupported)
	expectSuback(t, s.connect(probe.Clean(packet.V311, "old")), nil, []packet.Subscription{shared}, packet.UnspecifiedError)
	s.WaitAudit(testbed.Record{"rule": "upstream.lacks", "client_id": "old"})

	s.Reload(s.config(wolf + `grant_anyway = ["no_local"]`))
	expectSuback(t, s.connect(probe.Clean(packet.V5, "later")), nil, []packet.Subscription{noLocal, asPublished}, packet.GrantedQoS1, unsupported)
}

func TestSharedSubscriptionsOfA311BrokerCanBeGranted(t *testing.T) {
	t.Parallel()
	s := newScene(t, lenient.Options{Faults: speaking(packet.V311)}, only311+`grant_anyway = ["shared_subscriptions"]`)
	device := s.connect(probe.Clean(packet.V5, "device"))
	expectSuback(t, device, identified(3), []packet.Subscription{shared}, packet.GrantedQoS1)
	s.office(packet.V311).Publish("jobs", 1, "job")
	expectProperty(t, device.Peek("job").Properties, packet.SubscriptionIdentifier, 3)
}

func TestTheKeepAliveIsCapped(t *testing.T) {
	t.Parallel()
	for path, base := range map[string]packet.Connect{"relayed": probe.Clean(packet.V5, "device"), "held": probe.Persistent(packet.V5, "device")} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, lenient.Options{}, `max_keep_alive = "2s"`)
			connect := base
			connect.KeepAlive = 1
			if told, has := s.connect(connect).Connack.Properties.Uint(packet.ServerKeepAlive); has {
				t.Errorf("a client within the limit was told %d", told)
			}
			var silent *testbed.Client
			for _, connect.KeepAlive = range []uint16{600, 0} {
				silent = s.connect(connect)
				expectProperty(t, silent.Connack.Properties, packet.ServerKeepAlive, 2)
			}
			silent.ExpectClose()
		})
	}
}

func TestDroppedPropertiesAreCounted(t *testing.T) {
	t.Parallel()
	s := newScene(t, lenient.Options{Faults: speaking(packet.V311)}, only311)
	device := s.connect(probe.Clean(packet.V5, "device"))
	for qos := range packet.QoS(3) {
		request := probe.Message("up", qos, "request")
		request.Properties = request.Properties.WithBytes(packet.ResponseTopic, []byte("down")).WithUser([]byte("a"), []byte("1")).WithUser([]byte("b"), []byte("2"))
		testbed.Must(t, device.Raw.Publish(request))
	}
	testbed.WaitRouted(t, s.broker, "up", "request", "request", "request")
	for property, count := range map[string]int{"response_topic": 3, "user_property": 6, "content_type": 0} {
		testbed.WaitMetric(t, s.admin, fmt.Sprintf(`mqttwall_dropped_properties_total{property=%q,upstream="main"} %d`, property, count))
	}
}

func TestABridgeThatFloodsGetsNoEcho(t *testing.T) {
	t.Parallel()
	s := newScene(t, likeWolfMQTT, wolf)
	connect := probe.Persistent(packet.V311, "branch")
	connect.Bridge = true
	bridge := s.connect(connect)
	bridge.Subscribe(1, "#")
	const count = 2 * echo.MaxAwaited
	var flood []probe.Packet
	for i := range count {
		flood = append(flood, new(probe.Message("up", 0, fmt.Sprint(i%1000))))
	}
	bridge.Send(flood...)
	s.waitWithheld("echo", count)
	s.office(packet.V311).Publish("up", 1, "7")
	expectMessage(t, bridge, "7", 1, false)
}

func TestOverlappingFiltersGiveOneCopyOnMosquitto(t *testing.T) {
	t.Parallel()
	for _, v := range []packet.Version{packet.V311, packet.V5} {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "allow_duplicate_messages false"})
			wall := testbed.StartWall(t, broker.Addr, `profile = "mosquitto"`)
			device, office := testbed.Connect(t, wall.Addr, probe.Persistent(v, "device")), testbed.Connect(t, broker.Addr, probe.Clean(v, "office"))
			for qos, filter := range []string{"room/hall/door", "room/#", "room/+/door"} {
				device.Subscribe(packet.QoS(qos), filter) //nolint:gosec // there are three
			}
			// A message that is published twice is no copy.
			for _, want := range []struct {
				topic string
				qos   packet.QoS
			}{{"room/hall/door", 2}, {"room/hall/door", 2}, {"room/hall/lamp", 1}, {"room/shed/door", 2}, {"room/end", 1}} {
				office.Publish(want.topic, 2, want.topic)
				expectMessage(t, device, want.topic, want.qos, false)
			}
		})
	}
}

func TestEachFilterOfASubscribeHasItsOwnRetainHandling(t *testing.T) {
	onBrokersWithout5(t, func(t *testing.T, s scene) {
		office := s.office(packet.V311)
		testbed.Must(t, office.Raw.Publish(retained("room/door", "open")))
		declines, asks := packet.Subscription{Filter: []byte("room/#"), RetainHandling: 2}, packet.Subscription{Filter: []byte("room/door")}
		for i, filters := range [][]packet.Subscription{{declines, asks}, {asks, declines}} {
			device := s.connect(probe.Persistent(packet.V5, fmt.Sprint("device", i)))
			expectSuback(t, device, nil, filters, packet.Success, packet.Success)
			office.Publish("room/lamp", 1, "marker")
			device.Receive("open")
			next, err := device.Raw.Peek()
			testbed.Must(t, err)
			// The replay for the filter that declines may come once the link has asked for the other.
			if i == 0 && string(next.Payload) == "open" {
				testbed.Must(t, device.Raw.Acknowledge(next))
				next = device.Peek("marker")
			}
			if string(next.Payload) != "marker" {
				t.Errorf("device %d got %q", i, next.Payload)
			}
		}
	})
}

func TestCleanClientsLeaveLinksForPersistentOnes(t *testing.T) {
	t.Parallel()
	s := newScene(t, likeWolfMQTT, wolf+"max_links = 2")
	for i := range 3 {
		connect := probe.Clean(packet.V5, fmt.Sprint("clean", i))
		connect.Properties = connect.Properties.WithUint(packet.ReceiveMaximum, 20)
		s.connect(connect)
	}
	s.waitHeld(1)
	s.connect(probe.Persistent(packet.V311, "device")).Raw.Disconnect()
	testbed.Resume(t, s.Addr, probe.Persistent(packet.V311, "device"))
}

// Raised to the QoS of the commands, the readings would fill the broker's queue while mqttwall is down.
func TestReadingsAtQoS0DoNotPushOutACommand(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "max_queued_messages 5"})
	wall := testbed.StartWall(t, broker.Addr, "")
	device := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, "device"))
	device.Subscribe(0, "site/#")
	device.Subscribe(1, "site/cmd")
	wall.Stop()
	office := testbed.Connect(t, broker.Addr, probe.Clean(packet.V311, "office"))
	office.Publish("site/power", 1, slices.Repeat([]string{"reading"}, 50)...)
	office.Publish("site/cmd", 1, "command")
	wall.Start()
	testbed.Resume(t, wall.Addr, probe.Persistent(packet.V311, "device")).Receive("command")
}
