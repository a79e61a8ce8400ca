package sharedlink_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestEachSubscriberGetsTheRetainedMessagesItself(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		office := s.office()
		retain(t, office, "cmd/setpoint", "18")
		first := s.device(v311, "first", "cmd/#")
		if !next(t, first, "18").Retain {
			t.Error("it lacks RETAIN")
		}
		second, declines := s.device(v5, "second", "cmd/setpoint"), s.device(v5, "declines")
		subscribeWith(t, declines, 0, packet.Subscription{Filter: []byte("cmd/#"), RetainHandling: 2})
		office.Publish("cmd/setpoint", 1, "live")
		first.Receive("live")
		second.Receive("18", "live")
		declines.Receive("live")
	})
}

func TestMoreRetainedMessagesThanTheBrokerQueuesAllArrive(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		const count = 1500
		office := s.office()
		for i := range count {
			retain(t, office, fmt.Sprint("cmd/value/", i), "x")
		}
		device, topics := s.device(v311, "device", "cmd/value/+"), map[string]bool{}
		for range count {
			topics[string(next(t, device, "x").Topic)] = true
		}
		if len(topics) != count {
			t.Errorf("they are on %d topics", len(topics))
		}
	})
}

func TestTheLastValueIsTheNewest(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		const devices, valuesEach = 20, 5
		office := s.office()
		var fleet []*testbed.Client
		for i := range devices {
			device := s.device(v311, fmt.Sprint("device", i))
			device.Send(device.Raw.Subscription(1, "cmd/level"))
			for n := range valuesEach {
				retain(t, office, "cmd/level", fmt.Sprint(i*valuesEach+n))
			}
			fleet = append(fleet, device)
		}
		for _, device := range fleet {
			_, err := device.Raw.Await(testbed.Patience, probe.OfType(packet.SUBACK))
			testbed.Must(t, err)
			device.Subscribe(1, "cmd/end")
		}
		office.Publish("cmd/end", 1, "end")
		for i, device := range fleet {
			last := ""
			for {
				m, err := device.Raw.Receive()
				if testbed.Must(t, err); string(m.Payload) == "end" {
					break
				}
				last = string(m.Payload)
			}
			if last != fmt.Sprint(devices*valuesEach-1) {
				t.Errorf("device %d is left with %q", i, last)
			}
		}
	})
}

func TestAValueThatChangesWhileMqttwallIsDownReachesItsSleeper(t *testing.T) {
	t.Parallel()
	s := onWolf(t, shared)
	s.waitUp()
	office := s.office()
	retain(t, office, "cmd/changes", "18")
	retain(t, office, "cmd/stays", "on")
	device := s.device(v311, "device", "cmd/changes")
	device.Receive("18")
	device.Subscribe(1, "cmd/stays")
	device.Receive("on")
	device.Raw.Disconnect()
	s.Stop()
	retain(t, office, "cmd/changes", "22")
	s.Start()
	s.waitQueued(1)
	office.Publish("cmd/stays", 1, "marker")
	s.resume(v311, "device").Receive("22", "marker")
}

func TestAFilterWhoseRetainedMessagesCorruptTheStreamIsFound(t *testing.T) {
	t.Parallel()
	for name, profile := range map[string]string{"with the profile": wolf, "without its size": only311} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := onLenient(t, lenient.Options{Faults: lenient.WolfMQTT()}, profile, shared+`ack_timeout = "2s"`)
			s.waitUp()
			sleeper := s.device(v311, "sleeper", "chat")
			sleeper.Raw.Disconnect()
			s.Stop()
			office := s.office()
			retain(t, office, "cmd/huge", strings.Repeat("x", 5000))
			retain(t, office, "cmd/small", "fine")
			s.Start()
			s.WaitAudit(testbed.Record{"rule": "shared.topic_corrupts", "topic": "cmd/#"})
			office.Publish("chat", 1, "still works")
			s.resume(v311, "sleeper").Receive("still works")

			s.device(v311, "device", "cmd/huge", "cmd/small").Receive("fine")
			s.WaitAudit(testbed.Record{"rule": "shared.retained_corrupts", "topic": "cmd/huge"})
		})
	}
}
