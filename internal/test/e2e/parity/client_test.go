package parity_test

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var versions = []packet.Version{packet.V311, packet.V5}

func eachVersion(t *testing.T, test func(t *testing.T, v packet.Version)) {
	t.Parallel()
	for _, v := range versions {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// eachCase runs a test for every named case, on both versions.
func eachCase[Case any](t *testing.T, cases map[string]Case, test func(t *testing.T, v packet.Version, c Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			eachVersion(t, func(t *testing.T, v packet.Version) { test(t, v, c) })
		})
	}
}

func startMosquitto(t *testing.T, config string) *testbed.Mosquitto {
	t.Helper()
	return testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: config})
}

// tryConnect is for a CONNECT that may fail. Any goroutine may call it.
func tryConnect(t *testing.T, addr string, connect packet.Connect) (*probe.Client, packet.Connack, error) {
	client, err := probe.Dial(t.Context(), addr)
	if err != nil {
		return nil, packet.Connack{}, err
	}
	t.Cleanup(client.Close)
	connack, err := client.Connect(connect)
	return client, connack, err
}

// refusal requires a refusal, and returns its CONNACK with the code as a 5.0 reason.
func refusal(t *testing.T, addr string, connect packet.Connect) packet.Connack {
	t.Helper()
	_, connack, err := tryConnect(t, addr, connect)
	refused, ok := errors.AsType[*probe.RefusedError](err)
	if !ok {
		t.Fatalf("the CONNECT was not refused (error: %v)", err)
	}
	connack.Code = refused.Code
	return connack
}

// atOnce runs try for each number below n, all at the same time, and requires that none fails.
func atOnce(t *testing.T, n int, try func(i int) error) {
	t.Helper()
	failures := make([]error, n)
	var clients sync.WaitGroup
	for i := range n {
		clients.Go(func() { failures[i] = try(i) })
	}
	clients.Wait()
	requireNoFailure(t, failures)
}

// requireNoFailure takes one result for each client.
func requireNoFailure(t *testing.T, results []error) {
	t.Helper()
	failures := slices.DeleteFunc(slices.Clone(results), func(err error) bool { return err == nil })
	if len(failures) > 0 {
		t.Fatalf("%d of %d clients failed, the first with: %v", len(failures), len(results), failures[0])
	}
}

// subscriber connects and subscribes at QoS 1.
func subscriber(t *testing.T, addr string, connect packet.Connect, filter string) *testbed.Client {
	t.Helper()
	client := testbed.Connect(t, addr, connect)
	if code := client.Subscribe(1, filter)[0]; code.Failed() {
		t.Fatalf("subscribing to %q gave %v", filter, code)
	}
	return client
}

// publish sends QoS 1 messages as a clean client of its own.
func publish(t *testing.T, addr, topic string, payloads ...string) {
	t.Helper()
	publisher := testbed.Connect(t, addr, probe.Clean(packet.V311, "publisher"))
	publisher.Publish(topic, 1, payloads...)
	publisher.Raw.Disconnect()
}

// burst sends QoS 1 messages as fast as the server's Receive Maximum allows, and
// waits for all their acknowledgements.
func burst(t *testing.T, client *testbed.Client, topic string, payloads []string) {
	t.Helper()
	window, _ := client.Connack.Properties.Uint(packet.ReceiveMaximum)
	for batch := range slices.Chunk(payloads, cmp.Or(int(window), len(payloads))) {
		var messages []probe.Packet
		for _, payload := range batch {
			message := probe.Message(topic, 1, payload)
			message.ID = client.Raw.NextID()
			messages = append(messages, &message)
		}
		client.Send(messages...)
		for range batch {
			if code := client.Expect(packet.PUBACK).Ack.Code; code.Failed() {
				t.Fatalf("a message was refused with %v", code)
			}
		}
	}
}

// receiveAll acknowledges messages until each payload has come. It allows
// repeats, as QoS 1 does, and other messages.
func receiveAll(t *testing.T, client *testbed.Client, payloads ...string) {
	t.Helper()
	missing := map[string]bool{}
	for _, payload := range payloads {
		missing[payload] = true
	}
	for len(missing) > 0 {
		message, err := client.Raw.Receive()
		if err != nil {
			t.Fatalf("%d of %d messages arrived: %v", len(payloads)-len(missing), len(payloads), err)
		}
		delete(missing, string(message.Payload))
	}
}

// publishRetained sends a retained QoS 0 message, and waits until the server has read it.
func publishRetained(t *testing.T, client *testbed.Client, topic, payload string) {
	t.Helper()
	message := probe.Message(topic, 0, payload)
	message.Retain = true
	client.Send(&message)
	client.Ping()
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

func withWill(connect packet.Connect, will packet.Will) packet.Connect {
	connect.Will = &will
	return connect
}

// routed returns the payloads that the broker has passed on under a topic.
func routed(broker *lenient.Server, topic string) (payloads []string) {
	for _, message := range broker.Routed() {
		if string(message.Topic) == topic {
			payloads = append(payloads, string(message.Payload))
		}
	}
	return payloads
}
