// Package translation_test has real clients of every version talk through the
// built binary to a real broker that is spoken to only in 3.1.1.
package translation_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The protocol levels.
const (
	v31  = 3
	v311 = 4
	v5   = 5
)

const user, password = "fleet", "secret"

var versionNames = map[uint8]string{v31: "3.1", v311: "3.1.1", v5: "5.0"}

// scene is mqttwall in front of aedes.
type scene struct {
	broker *testbed.Aedes
	wall   *testbed.Wall
}

// newScene requires at the end that aedes saw only 3.1.1. It would take 3.1 and
// a bridge's level too, so a client that gets in proves no translation.
func newScene(t *testing.T, upstreamKeys string) scene {
	t.Helper()
	broker, wall, admin := startAedes(t), testbed.NewWall(t), testbed.Addr(t)
	wall.Listens = append(wall.Listens, admin)
	wall.Configure(wall.Config(broker.Addr, fmt.Sprintf("versions = [\"3.1.1\"]\n%s\n[admin]\nlisten = %q", upstreamKeys, admin)))
	wall.Start()
	t.Cleanup(func() {
		if levels := broker.ProtocolLevels(); !slices.Equal(levels, []int{v311}) {
			t.Errorf("the broker saw the protocol levels %#x, want only that of 3.1.1", levels)
		}
	})
	return scene{broker, wall}
}

func startAedes(t *testing.T) *testbed.Aedes {
	t.Helper()
	return testbed.StartAedes(t, map[string]string{user: password})
}

// native connects a 3.1.1 client to the broker itself.
func (s scene) native(t *testing.T, filters ...string) *testbed.Paho {
	t.Helper()
	client := testbed.ConnectPaho(t, s.broker.Addr, testbed.PahoOptions{Username: user, Password: password})
	subscribe(t, client, filters...)
	return client
}

// peer is a connected client of any library.
type peer interface {
	Subscribe(filter string, qos byte) byte
	Send(testbed.Message) error
	Next() testbed.Message
	Disconnect()
}

func subscribe(t *testing.T, p peer, filters ...string) {
	t.Helper()
	for _, filter := range filters {
		if code := p.Subscribe(filter, 2); code != 2 {
			t.Fatalf("the SUBACK for %q has the code %#x, want QoS 2", filter, code)
		}
	}
}

// expect requires that these are the next messages. So the last one proves that nothing came before it.
func expect(t *testing.T, p peer, messages ...testbed.Message) {
	t.Helper()
	for _, want := range messages {
		if got := p.Next(); got != want {
			t.Fatalf("received %+v, want %+v", got, want)
		}
	}
}

// pass publishes a message, and requires that it is the next one for each receiver.
func pass(t *testing.T, m testbed.Message, from peer, to ...peer) {
	t.Helper()
	testbed.Must(t, from.Send(m))
	m.Retain = false // MQTT-3.3.1-9
	for _, receiver := range to {
		expect(t, receiver, m)
	}
}

// marker has the slowest QoS, so that it overtakes no stray message.
func marker(topic string) testbed.Message {
	return testbed.Message{Topic: topic, Payload: "marker", QoS: 2}
}

func expectRefusal(t *testing.T, err error, code byte) {
	t.Helper()
	if refusal, ok := errors.AsType[*testbed.RefusedError](err); !ok || refusal.Code != code {
		t.Fatalf("got the error %v, want a CONNACK with the code %#x", err, code)
	}
}

// badLogins are the refusals of aedes, with their codes in each version.
var badLogins = []struct {
	user, password string
	codes          map[uint8]byte
}{
	{user, "wrong", map[uint8]byte{v31: 4, v311: 4, v5: 0x86}},
	{"stranger", password, map[uint8]byte{v31: 5, v311: 5, v5: 0x87}},
}
