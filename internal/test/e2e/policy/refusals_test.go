package policy_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const noAdmin = `
[[rule]]
name = "no-admin"
action = "deny"
on = ["publish", "subscribe"]
topics = ["admin/#"]
`

func TestDeniedConnect(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin+`
[[rule]]
name = "no-guests"
action = "deny"
on = ["connect"]
client_ids = ["guest-*"]
networks = ["127.0.0.0/8"]
`, func(s scene) {
		s.equal("a guest", s.login(s.hello("guest-1")), packet.NotAuthorized)
		if record := s.denied("no-guests"); record["client_id"] != "guest-1" {
			s.Errorf("audited %v", record)
		}
		if _, err := s.paho("guest-2"); err == nil {
			s.Error("Paho got in")
		}
		withWill := s.hello("device")
		withWill.Will = &packet.Will{Topic: []byte("admin/reboot"), Payload: []byte("now")}
		s.equal("a denied will", s.login(withWill), packet.NotAuthorized)
		s.denied("no-admin")
		s.connect("device").Ping()
	})
}

func TestDeniedPublishFromPaho(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin, func(s scene) {
		watcher := s.watch()
		device, err := s.paho("device")
		testbed.Must(s.T, err)
		for qos := range byte(2) {
			err := device.Send(testbed.Message{Topic: "admin/x", QoS: qos, Payload: "denied"})
			if told := s.version == packet.V5 && qos > 0; (err != nil) != told {
				s.Errorf("QoS %d: got %v", qos, err)
			}
		}
		device.Publish("open", 1, "allowed")
		watcher.Receive("allowed")
		s.wall.WaitAudit(testbed.Record{"event": "denied", "rule": "no-admin", "client_id": "device", "topic": "admin/x"})
	})
}

// There are more refusals than any Receive Maximum in play, so none may use up a place.
func TestRefusalsKeepTheirPlaceAmongAcknowledgements(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin, func(s scene) {
		watcher, device := s.watch(), s.connect("device")
		for round := range 25 {
			var batch []probe.Packet
			for i, topic := range []string{"open", "admin/x", "open"} {
				m := probe.Message(topic, 1, topic)
				m.ID = packet.ID(i + 1)
				batch = append(batch, &m)
			}
			device.Send(batch...)
			for i, want := range []packet.Code{packet.Success, s.pick(packet.Success, packet.NotAuthorized), packet.Success} {
				if ack := device.Expect(packet.PUBACK).Ack; ack.ID != packet.ID(i+1) || ack.Code != want {
					s.Fatalf("round %d, place %d: got %+v", round, i+1, ack)
				}
			}
			s.equal("QoS 2", refusal(s.T, device, probe.Message("admin/x", 2, "denied")), s.pick(packet.Success, packet.NotAuthorized))
			watcher.Receive("open", "open")
		}
	})
}

// A client that publishes sends no pings, so the broker would take it for dead.
func TestTheBrokerHearsOfAClientWhoseEveryPublishIsDenied(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{})
	hello, m := probe.Clean(packet.V311, "device"), probe.Message("admin/x", 0, "denied")
	hello.KeepAlive = 4
	device := testbed.Connect(t, testbed.StartWall(t, broker.Addr(), noAdmin).Addr, hello)
	testbed.Eventually(t, "a ping at the broker", func() bool {
		device.Send(&m)
		return len(broker.Received(packet.PINGREQ)) > 0
	})
	device.Publish("open", 1, "allowed")
	if unasked := device.Raw.Aside(); len(unasked) > 0 {
		t.Errorf("the device was sent %v", unasked)
	}
}

func TestDeniedPublishClosesOnlyClientsThatCannotBeTold(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin+"[policy]\ndenied_publish = 'close'", func(s scene) {
		watcher, device := s.watch(), s.connect("device")
		m := probe.Message("admin/x", 1, "denied")
		if s.version == packet.V5 {
			s.equal("the publish", refusal(s.T, device, m), packet.NotAuthorized)
			device.Ping()
		} else {
			m.ID = 1
			device.Send(&m)
			if frames := device.ExpectClose(); len(frames) > 0 {
				s.Errorf("got %v before the close", frames)
			}
		}
		s.connect("other").Publish("open", 1, "allowed")
		watcher.Receive("allowed")
	})
}

func TestATopicAliasIsNoWayAround(t *testing.T) {
	t.Parallel()
	onEachPathAt(t, []packet.Version{packet.V5}, noAdmin, func(s scene) {
		watcher, device := s.watch(), s.connect("device")
		for i, step := range []struct {
			topic string
			want  packet.Code
		}{{"open", packet.Success}, {"admin/x", packet.NotAuthorized}, {"", packet.NotAuthorized}, {"open", packet.Success}, {"", packet.Success}} {
			m := probe.Message(step.topic, 1, fmt.Sprint(i))
			m.Properties = m.Properties.WithUint(packet.TopicAlias, 1)
			s.equal(fmt.Sprint("step ", i), refusal(s.T, device, m), step.want)
		}
		watcher.Receive("0", "3", "4")
	})
}

func TestDeniedFiltersAreMergedWithTheBrokersAnswers(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin+`
[[rule]]
name = "no-firehose"
action = "deny"
on = ["subscribe"]
filters = ["#"]
`, func(s scene) {
		no, device := s.pick(subackFailure, packet.NotAuthorized), s.connect("device")
		got := device.Subscribe(1, "admin/+", "a", "#", "$share/g/admin/#", "b")
		if want := []packet.Code{no, packet.GrantedQoS1, no, no, packet.GrantedQoS1}; !slices.Equal(got, want) {
			s.Fatalf("got %v, want %v", got, want)
		}
		s.equal("a lone denied filter", device.Subscribe(1, "$share/g/#")[0], no)
		s.denied("no-firehose")
		sender := s.direct("sender")
		sender.Publish("c", 1, "not subscribed")
		sender.Publish("b", 1, "subscribed")
		device.Receive("subscribed")
	})
}

// mosquitto stops at 20 unacknowledged deliveries, so the last one arrives only
// if the withheld ones were acknowledged.
func TestAWideFilterIsGrantedAndTheDeniedTopicsWithheld(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin, func(s scene) {
		sender, retained := s.direct("sender"), probe.Message("admin/retained", 1, "secret")
		retained.Retain = true
		refusal(s.T, sender, retained)
		device, err := s.paho("device")
		testbed.Must(s.T, err)
		s.equal("the subscription", packet.Code(device.Subscribe("#", 2)), packet.GrantedQoS2)
		for qos := range packet.QoS(3) {
			sender.Publish("admin/x", qos, slices.Repeat([]string{"secret"}, 25)...)
		}
		sender.Publish("open", 2, "public")
		device.Expect("public")
		s.wall.WaitAudit(testbed.Record{"event": "denied", "rule": "no-admin", "topic": "admin/x"})
	})
}

func TestAFrameThatARuleCannotReadIsRefusedInObserveToo(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin+"[validation]\nmode = 'observe'", func(s scene) {
		watcher := s.watch()
		truncated := s.connect("truncated")
		truncated.SendHex("30 07 00 09 61 64 6d 69 6e")
		truncated.ExpectClose()
		// Some brokers cut a topic at a NUL, which would leave "admin".
		ambiguous, m := s.connect("ambiguous"), probe.Message("admin\x00x", 0, "denied")
		ambiguous.Send(&m)
		ambiguous.ExpectClose()
		s.wall.WaitAudit(testbed.Record{"client_id": "ambiguous", "action": "close"})
		s.connect("device").Publish("open", 1, "allowed")
		watcher.Receive("allowed")
	})
}

func TestOwnTopicsOnlyAndWellFormedPayloads(t *testing.T) {
	t.Parallel()
	schema := testbed.WriteFile(t, t.TempDir(), "reading.json", `{"type": "object", "required": ["watts"]}`)
	onEachPath(t, fmt.Sprintf(`
[policy]
default = "deny"
[[rule]]
name = "readings"
action = "deny"
on = ["publish"]
topics = ["meters/+/power"]
unless_schema = %q
[[rule]]
action = "allow"
on = ["connect", "publish", "subscribe"]
topics = ["meters/{client_id}/#"]
`, schema), func(s scene) {
		meter := s.connect("m1")
		s.equal("its own filter", meter.Subscribe(1, "meters/m1/#")[0], packet.GrantedQoS1)
		s.equal("a wider filter", meter.Subscribe(1, "meters/+/#")[0], s.pick(subackFailure, packet.NotAuthorized))
		refusal(s.T, s.connect("m1/cmd"), probe.Message("meters/m1/cmd/x", 1, "forged"))
		refusal(s.T, s.connect("m2"), probe.Message("meters/m1/x", 1, "foreign"))
		refusal(s.T, meter, probe.Message("meters/m1/power", 1, `{"volts": 1}`))
		meter.Publish("meters/m1/power", 1, `{"watts": 1}`)
		meter.Receive(`{"watts": 1}`)
		s.denied("default")
		s.denied("readings")
	})
}

func TestARuleInObserveIsOnlyAudited(t *testing.T) {
	t.Parallel()
	onEachPath(t, noAdmin+`mode = "observe"`, func(s scene) {
		device := s.connect("device")
		s.equal("the subscription", device.Subscribe(1, "admin/#")[0], packet.GrantedQoS1)
		device.Publish("admin/x", 1, "passes")
		device.Receive("passes")
		for _, kind := range []string{"SUBSCRIBE", "PUBLISH"} {
			if record := s.wall.WaitAudit(testbed.Record{"rule": "no-admin", "packet": kind}); record["would_be"] == "" {
				s.Errorf("audited as enforced: %v", record)
			}
		}
	})
}
