package translation_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// modernScene has MQTT.js, as it lets a test choose and see the most of 5.0.
type modernScene struct {
	scene
	node *testbed.MQTTJS
}

func TestWhat5AddsComesFromMqttwall(t *testing.T) {
	t.Parallel()
	// Its launcher keeps aedes from merging the copies.
	s := modernScene{newScene(t, `copy_per_subscription = ["3.1.1"]`), testbed.StartMQTTJS(t)}
	t.Run("No Local", s.noLocal)
	t.Run("subscription identifiers", s.subscriptionIDs)
	t.Run("Retain Handling", s.retainHandling)
	t.Run("assigned ids", s.assignedIDs)
	t.Run("aliases from the device", s.aliasesFromTheDevice)
	t.Run("aliases to the device", s.aliasesToTheDevice)
	t.Run("filters that 3.1.1 cannot serve", s.refusedFilters)
}

func (s modernScene) connect(t *testing.T, options testbed.JSOptions, subscriptions ...testbed.JSSubscription) *testbed.JSClient {
	t.Helper()
	options.Version, options.Username, options.Password = v5, user, password
	device := s.node.Connect(t, s.wall.Addr, options)
	for _, subscription := range subscriptions {
		subscription.QoS = 2
		if code := device.SubscribeWith(subscription); code != 2 {
			t.Fatalf("the SUBACK for %+v has the code %#x", subscription, code)
		}
	}
	return device
}

func (s modernScene) noLocal(t *testing.T) {
	office := s.native(t, "chat")
	device := s.connect(t, testbed.JSOptions{ClientID: "talker"}, testbed.JSSubscription{Filter: "chat", NoLocal: true})
	for qos := range byte(3) {
		hello := testbed.Message{Topic: "chat", Payload: fmt.Sprint("hello at QoS ", qos), QoS: qos}
		pass(t, hello, device, office)
		pass(t, marker("chat"), office, office, device)
		// The same words from someone else are no echo.
		pass(t, hello, office, office, device)
	}
	pass(t, marker("chat"), office, device)
}

func (s modernScene) subscriptionIDs(t *testing.T) {
	office := s.native(t)
	device := s.connect(t, testbed.JSOptions{ClientID: "sorter"},
		testbed.JSSubscription{Filter: "ids/+/door", ID: 7},
		testbed.JSSubscription{Filter: "ids/hall/+", ID: 268_435_455},
		testbed.JSSubscription{Filter: "ids/plain"},
	)
	for _, want := range []struct {
		topic string
		ids   []int
	}{
		{"ids/shed/door", []int{7}},
		{"ids/hall/door", []int{7, 268_435_455}},
		{"ids/hall/lamp", []int{268_435_455}},
		{"ids/plain", nil},
	} {
		testbed.Must(t, office.Send(testbed.Message{Topic: want.topic, Payload: "open", QoS: 1}))
		got := device.NextDelivery()
		if slices.Sort(got.SubscriptionIDs); got.Topic != want.topic || !slices.Equal(got.SubscriptionIDs, want.ids) {
			t.Fatalf("received %+v, want %+v", got, want)
		}
	}
}

func (s modernScene) retainHandling(t *testing.T) {
	const never = 2
	office := s.native(t, "handling")
	pass(t, testbed.Message{Topic: "handling", Payload: "old", QoS: 1, Retain: true}, office, office)
	device := s.connect(t, testbed.JSOptions{ClientID: "newcomer"}, testbed.JSSubscription{Filter: "handling", RetainHandling: never})
	pass(t, marker("handling"), office, device)
}

func (s modernScene) assignedIDs(t *testing.T) {
	filter := testbed.JSSubscription{Filter: "nameless"}
	first, second := s.connect(t, testbed.JSOptions{}, filter), s.connect(t, testbed.JSOptions{}, filter)
	if first.AssignedID == "" || second.AssignedID == "" || first.AssignedID == second.AssignedID {
		t.Fatalf("the assigned ids are %q and %q", first.AssignedID, second.AssignedID)
	}
	pass(t, marker("nameless"), first, first, second)
}

func (s modernScene) aliasesFromTheDevice(t *testing.T) {
	office, device := s.native(t, "up/+"), s.connect(t, testbed.JSOptions{ClientID: "terse-sender"})
	alias := device.TopicAliasMaximum
	if alias == 0 {
		t.Fatal("the CONNACK allows no topic alias")
	}
	// The second topic takes the alias over from the first.
	for _, topic := range []string{"up/first", "up/second"} {
		naming := testbed.Message{Topic: topic, Payload: "with its topic", QoS: 1}
		testbed.Must(t, device.SendWithAlias(naming, alias))
		expect(t, office, naming)
		for qos := range byte(3) {
			testbed.Must(t, device.SendWithAlias(testbed.Message{Payload: "by alias", QoS: qos}, alias))
			expect(t, office, testbed.Message{Topic: topic, Payload: "by alias", QoS: qos})
		}
	}
}

// There are more topics than aliases. MQTT.js hangs up on an alias that is unknown or over its maximum.
func (s modernScene) aliasesToTheDevice(t *testing.T) {
	office := s.native(t)
	device := s.connect(t, testbed.JSOptions{ClientID: "terse-receiver", TopicAliasMaximum: 2}, testbed.JSSubscription{Filter: "down/+"})
	aliased := 0
	for _, room := range []string{"kitchen", "cellar", "attic", "kitchen"} {
		for qos := range byte(3) {
			m := testbed.Message{Topic: "down/" + room, Payload: "lights off", QoS: qos}
			testbed.Must(t, office.Send(m))
			got := device.NextDelivery()
			if got.Message != m {
				t.Fatalf("received %+v, want %+v", got, m)
			}
			if got.AliasOnly {
				aliased++
			}
		}
	}
	if aliased == 0 {
		t.Error("no message came with an alias in place of its topic")
	}
}

func (s modernScene) refusedFilters(t *testing.T) {
	device := s.connect(t, testbed.JSOptions{ClientID: "demanding"})
	for subscription, want := range map[testbed.JSSubscription]byte{
		{Filter: "$share/group/jobs"}:               0x9e,
		{Filter: "mirror", RetainAsPublished: true}: 0x83,
	} {
		if code := device.SubscribeWith(subscription); code != want {
			t.Errorf("the SUBACK for %+v has the code %#x, want %#x", subscription, code, want)
		}
	}
	subscribe(t, device, "jobs")
	pass(t, marker("jobs"), s.native(t), device)
}
