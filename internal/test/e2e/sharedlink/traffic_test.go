package sharedlink_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestMessagesPassBothWaysAtEachQoS(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		office := s.office("up/#")
		for _, v := range []packet.Version{packet.V31, v311, v5} {
			topic := "cmd/" + v.String()
			device := s.device(v, "device"+v.String(), topic)
			for qos := range packet.QoS(3) {
				device.Publish("up/x", qos, "reading")
				office.Publish(topic, qos, "command")
				if up, down := next(t, office, "reading"), next(t, device, "command"); up.QoS != qos || down.QoS != qos {
					t.Fatalf("at QoS %d, the messages came at %d and %d", qos, up.QoS, down.QoS)
				}
			}
		}
	})
}

func TestSleepersOutnumberTheBrokersConnections(t *testing.T) {
	t.Parallel()
	const fleet = 40
	s := onWolf(t, shared)
	s.sleepers(fleet)
	office := s.office()
	office.Publish("cmd/all", 1, "update")
	office.Publish("cmd/meter7", 2, "read")
	s.waitQueued(fleet + 1)
	if open := s.broker.Holdings().Connections - 1; open > 3 {
		t.Errorf("mqttwall has %d connections to the broker", open)
	}
	s.Kill()
	s.Start()
	s.waitUp()
	office.Publish("cmd/all", 1, "after the crash")
	for i := range fleet {
		device := s.resume(v311, fmt.Sprint("meter", i))
		if device.Receive("update"); i == 7 {
			device.Receive("read")
		}
		device.Receive("after the crash")
	}
}

func TestASessionGetsOneCopyWithAllItsIdentifiers(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		device, office := s.device(v5, "device"), s.office()
		subscribeWith(t, device, 1, packet.Subscription{Filter: []byte("cmd/#")})
		subscribeWith(t, device, 2, packet.Subscription{Filter: []byte("cmd/+/door"), QoS: 1})
		office.Publish("cmd/hall/door", 2, "open", "open")
		office.Publish("cmd/end", 2, "end")
		for range 2 {
			if m := next(t, device, "open"); m.QoS != 1 || !bytes.Equal(m.Properties, []byte{0x0b, 1, 0x0b, 2}) {
				t.Fatalf("got QoS %d with the properties % x", m.QoS, []byte(m.Properties))
			}
		}
		device.Receive("end")
	})
}

func TestAFilterMustLieWithinTheSharedTopics(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	codes := s.device(v5, "device").Subscribe(1, "cmd/+/x", "#", "+/x", "$share/g/other", "$share/g/cmd/x", "chat", "chat/#")
	const no, yes = packet.NotAuthorized, packet.GrantedQoS1
	if want := []packet.Code{yes, no, no, no, yes, yes, no}; !slices.Equal(codes, want) {
		t.Errorf("the SUBACK has %v, want %v", codes, want)
	}
	s.WaitAudit(testbed.Record{"rule": "shared.not_covered", "client_id": "device", "topic": "#"})
}

func TestRequestAndResponseWorkOnAnyBroker(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		server := s.device(v5, "server", "cmd/ask")
		const clients = 5
		for i := range clients {
			ask := probe.Message("cmd/ask", 1, "the same words")
			ask.Properties = ask.Properties.WithBytes(packet.CorrelationData, []byte{byte(i)}).WithBytes(packet.ResponseTopic, []byte("cmd/answer"))
			testbed.Must(t, s.device(v5, fmt.Sprint("client", i)).Raw.Publish(ask))
		}
		var got []byte
		for range clients {
			correlation, _ := next(t, server, "the same words").Properties.Bytes(packet.CorrelationData)
			got = append(got, correlation...)
		}
		if slices.Sort(got); !bytes.Equal(got, []byte{0, 1, 2, 3, 4}) {
			t.Fatalf("the server got the correlation data %v", got)
		}
		s.office().Publish("cmd/ask", 1, "the same words")
		if m := next(t, server, "the same words"); len(m.Properties) > 0 {
			t.Fatalf("another client's message has the properties % x", []byte(m.Properties))
		}
	})
}

func TestNoLocalAndRetainAsPublished(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		talker, mirror, plain := s.device(v5, "talker"), s.device(v5, "mirror"), s.device(v311, "plain", "chat")
		subscribeWith(t, talker, 0, packet.Subscription{Filter: []byte("chat"), QoS: 1, NoLocal: true})
		subscribeWith(t, mirror, 0, packet.Subscription{Filter: []byte("chat"), QoS: 1, RetainAsPublished: true})
		retain(t, talker, "chat", "hello")
		if kept, cleared := next(t, mirror, "hello").Retain, next(t, plain, "hello").Retain; !kept || cleared {
			t.Errorf("RETAIN is %t with the option, and %t without", kept, cleared)
		}
		plain.Publish("chat", 1, "answer")
		talker.Receive("answer")
	})
}

func TestAGroupsJobsGoToMembersThatAreConnected(t *testing.T) {
	onEachBroker(t, func(_ *testing.T, s *scene) {
		const jobs = "$share/workers/cmd/jobs"
		first, second, office := s.device(v5, "first", jobs), s.device(v311, "second", jobs), s.office()
		office.Publish("cmd/jobs", 1, "job", "job")
		first.Receive("job")
		second.Receive("job")
		first.Raw.Disconnect()
		s.waitAway(1)
		office.Publish("cmd/jobs", 1, "third", "fourth")
		second.Receive("third", "fourth")
		second.Raw.Disconnect()
		s.waitAway(2)
		office.Publish("cmd/jobs", 1, "kept", "kept")
		s.waitQueued(2) // or a member that is back gets both
		s.resume(v5, "first").Receive("kept")
		s.resume(v311, "second").Receive("kept")
	})
}

func TestWillsAndLastWordsKeepTheirOrder(t *testing.T) {
	onEachBroker(t, func(_ *testing.T, s *scene) {
		office, connect := s.office("status"), probe.Clean(v311, "device")
		connect.Will = &packet.Will{Topic: []byte("status"), Payload: []byte("offline")}
		for range 10 {
			device := testbed.Connect(s.t, s.Addr, connect)
			device.Publish("status", 0, "online")
			device.Raw.Drop()
			office.Receive("online", "offline")
		}
	})
}

func TestAnOutageLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	listener, talker := s.device(v311, "listener", "cmd/news"), s.device(v311, "talker")
	announces := probe.Persistent(v311, "announces")
	announces.Will = &packet.Will{Topic: []byte("status"), Payload: []byte("offline")}
	announcer := testbed.Connect(t, s.Addr, announces)
	s.waitUp()
	s.broker.Stop()
	s.waitMetric(`shared_link_up{upstream="main"}`, 0)
	talker.Publish("cmd/news", 1, "one", "two")
	s.resume(v311, "talker").Publish("cmd/news", 2, "three")
	testbed.Must(t, s.broker.Start(lenient.Snapshot{}))
	listener.Receive("one", "two", "three")
	announcer.ExpectClose()
	s.WaitAudit(testbed.Record{"rule": "session.reconnect", "client_id": "announces"})
}

func TestABurstOfDevicesDoesNotOverflowADefaultMosquitto(t *testing.T) {
	t.Parallel()
	const senders, each = 10, 300
	s := start(t, testbed.StartMosquitto(t, testbed.MosquittoOptions{}).Addr, only311, shared)
	s.device(v311, "collector", "cmd/in").Raw.Disconnect()
	for i := range senders {
		var burst []probe.Packet
		for n := range each {
			burst = append(burst, &packet.Publish{Topic: []byte("cmd/in"), QoS: 1, ID: packet.ID(n + 1), Payload: fmt.Append(nil, i, n)})
		}
		s.device(v311, fmt.Sprint("sender", i)).Send(burst...)
	}
	s.waitQueued(senders * each)
}

func TestABrokerWithout5IsSpokenToIn311WithoutASetting(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]lenient.Faults{"refuses": {No5: true}, "hangs up": {HangUpOn5: true}} {
		t.Run(name, func(t *testing.T) { onLenient(t, lenient.Options{Faults: faults}, "", shared).waitUp() })
	}
}
