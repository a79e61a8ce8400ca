// Package versions_test checks translation frame by frame, through the built binary, in front of
// brokers that lack a version or a feature.
package versions_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	only311 = `versions = ["3.1.1"]` + "\n"
	wolf    = `profile = "wolfmqtt-2.0"` + "\n"
)

var allVersions = []packet.Version{packet.V31, packet.V311, packet.V5}

// speaking returns a broker that has no other version, and no level for bridges.
func speaking(v packet.Version) lenient.Faults {
	return lenient.Faults{No31: v != packet.V31, No311: v != packet.V311, No5: v != packet.V5, NoBridges: true}
}

type scene struct {
	*testbed.Wall
	t      *testing.T
	broker *lenient.Server
	admin  string
}

// newScene takes config that begins inside the table of its one upstream.
func newScene(t *testing.T, options lenient.Options, config string) scene {
	t.Helper()
	s := scene{Wall: testbed.NewWall(t), t: t, broker: testbed.StartLenient(t, options), admin: testbed.Addr(t)}
	s.Listens = append(s.Listens, s.admin)
	s.Configure(s.config(config))
	s.Start()
	return s
}

func (s scene) config(config string) string {
	return s.Config(s.broker.Addr(), fmt.Sprintf("%s\n[admin]\nlisten = %q\n", config, s.admin))
}

func (s scene) connect(connect packet.Connect) *testbed.Client {
	s.t.Helper()
	return testbed.Connect(s.t, s.Addr, connect)
}

// office is a client of the broker itself.
func (s scene) office(v packet.Version) *testbed.Client {
	s.t.Helper()
	return testbed.Connect(s.t, s.broker.Addr(), probe.Clean(v, "office"))
}

// expectRefusal takes the reason as 5.0 has it, and requires its form in the client's version.
func (s scene) expectRefusal(connect packet.Connect, reason packet.Code) {
	s.t.Helper()
	connack, err := testbed.Dial(s.t, s.Addr).Raw.Connect(connect)
	want := packet.ConnackCode(connect.Version, reason)
	if _, refused := errors.AsType[*probe.RefusedError](err); !refused || connack.Code != want {
		s.t.Fatalf("got the code %v and the error %v, want the code %v", connack.Code, err, want)
	}
}

func (s scene) waitHeld(count int) {
	s.t.Helper()
	testbed.WaitMetric(s.t, s.admin, fmt.Sprintf(`mqttwall_sessions{device="connected",upstream="main"} %d`, count))
}

func (s scene) waitWithheld(reason string, count int) {
	s.t.Helper()
	testbed.WaitMetric(s.t, s.admin, fmt.Sprintf(`mqttwall_withheld_messages_total{reason=%q,upstream="main"} %d`, reason, count))
}

func identified(id uint32) packet.Properties {
	return packet.Properties{}.WithUint(packet.SubscriptionIdentifier, id)
}

func expectSuback(t *testing.T, c *testbed.Client, properties packet.Properties, filters []packet.Subscription, want ...packet.Code) {
	t.Helper()
	if codes, err := c.Raw.SubscribeWith(properties, filters...); err != nil || !slices.Equal(codes, want) {
		t.Fatalf("the SUBACK has the codes %v (error: %v), want %v", codes, err, want)
	}
}

// expectMessage requires that this is the next message, and acknowledges it.
func expectMessage(t *testing.T, c *testbed.Client, payload string, qos packet.QoS, retain bool) {
	t.Helper()
	m := c.Peek(payload)
	if m.QoS != qos || m.Retain != retain {
		t.Fatalf("%q has QoS %d and RETAIN %t, want %d and %t", payload, m.QoS, m.Retain, qos, retain)
	}
	testbed.Must(t, c.Raw.Acknowledge(m))
}

func expectProperty(t *testing.T, properties packet.Properties, id packet.PropertyID, want uint32) {
	t.Helper()
	if got, has := properties.Uint(id); !has || got != want {
		t.Fatalf("%s is %d (present: %t), want %d", id, got, has, want)
	}
}

func retained(topic, payload string) packet.Publish {
	m := probe.Message(topic, 1, payload)
	m.Retain = true
	return m
}
