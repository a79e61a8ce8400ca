// Package sessions_test drives held sessions through the built binary.
package sessions_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func eachVersion(t *testing.T, test func(t *testing.T, v packet.Version)) {
	t.Parallel()
	for _, v := range []packet.Version{packet.V311, packet.V5} {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// beforeWolf starts mqttwall in front of a broker with wolfMQTT's faults.
func beforeWolf(t *testing.T, config string) (*lenient.Server, *testbed.Wall) {
	t.Helper()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.WolfMQTT()})
	return broker, testbed.StartWall(t, broker.Addr(), "profile = \"wolfmqtt-2.0\"\n"+config)
}

// subscribeAndLeave gives a client id a session that subscribes to "cmd".
func subscribeAndLeave(t *testing.T, addr string, connect packet.Connect) {
	t.Helper()
	device := testbed.Connect(t, addr, connect)
	if codes := device.Subscribe(2, "cmd"); codes[0].Failed() {
		t.Fatalf("subscribing gave %v", codes)
	}
	device.Raw.Disconnect()
}

// publish sends messages as a clean client of its own.
func publish(t *testing.T, addr, topic string, qos packet.QoS, payloads ...string) {
	t.Helper()
	publisher := testbed.Connect(t, addr, probe.Clean(packet.V311, "publisher"))
	publisher.Publish(topic, qos, payloads...)
	publisher.Raw.Disconnect()
}

// refusal returns the reason with which a CONNECT is refused.
func refusal(t *testing.T, addr string, connect packet.Connect) packet.Code {
	t.Helper()
	client, err := probe.Dial(context.Background(), addr)
	testbed.Must(t, err)
	defer client.Close()
	_, err = client.Connect(connect)
	refused, ok := errors.AsType[*probe.RefusedError](err)
	if !ok {
		t.Fatalf("the CONNECT gave %v, want a refusal", err)
	}
	return refused.Code
}

// waitForLink waits until the broker has a client's link with a filter.
func waitForLink(t *testing.T, broker *lenient.Server, clientID, filter string) {
	t.Helper()
	testbed.Eventually(t, "the link of "+clientID, func() bool {
		session := broker.Session(clientID)
		return session.Connected && slices.Contains(session.Filters, filter)
	})
}

// waitStored waits until mqttwall has acknowledged n of the broker's deliveries to a client.
func waitStored(t *testing.T, broker *lenient.Server, clientID string, n int) {
	t.Helper()
	testbed.Dwindles(t, "acknowledgements of the link", func() int {
		acks := 0
		for _, frame := range broker.Received(packet.PUBACK, packet.PUBCOMP) {
			if frame.ClientID == clientID {
				acks++
			}
		}
		return n - acks
	})
}

// requireNoMessage fails if a message is ahead of a PINGRESP.
func requireNoMessage(t *testing.T, device *testbed.Client) {
	t.Helper()
	device.Ping()
	if aside := device.Raw.Aside(); len(aside) > 0 {
		t.Fatalf("unexpected %v", aside[0])
	}
}

func numbers(n int) (payloads []string) {
	for i := range n {
		payloads = append(payloads, strconv.Itoa(i))
	}
	return payloads
}

func withWill(connect packet.Connect, topic, payload string) packet.Connect {
	connect.Will = &packet.Will{QoS: 1, Topic: []byte(topic), Payload: []byte(payload)}
	return connect
}
