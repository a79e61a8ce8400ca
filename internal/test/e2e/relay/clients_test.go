// Package relay_test drives the built binary's relayed path with real clients and brokers.
package relay_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const holdNone = "[sessions]\nhold = \"none\"\n"

// eachBroker runs test with mqttwall in front of each broker, and requires an empty audit log:
// legal traffic must raise no alarm.
func eachBroker(t *testing.T, test func(t *testing.T, wall *testbed.Wall)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"mosquitto": func(t *testing.T) string { return testbed.StartMosquitto(t, testbed.MosquittoOptions{}).Addr },
		"lenient":   func(t *testing.T) string { return testbed.StartLenient(t, lenient.Options{}).Addr() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wall := testbed.StartWall(t, start(t), holdNone+"[limits]\nstop_timeout = \"1s\"")
			test(t, wall)
			wall.Stop()
			if records := wall.Audit(nil); len(records) > 0 {
				t.Errorf("audited %v", records)
			}
		})
	}
}

func TestPahoClientsOfEachVersionAtEachQoS(t *testing.T) {
	eachBroker(t, func(t *testing.T, wall *testbed.Wall) {
		for _, version := range []uint8{3, 4, 5} {
			topic := fmt.Sprint("paho/", version)
			subscriber := testbed.ConnectPaho(t, wall.Addr, testbed.PahoOptions{Version: version, ClientID: "subscriber"})
			publisher := testbed.ConnectPaho(t, wall.Addr, testbed.PahoOptions{Version: version, ClientID: "publisher"})
			if code := subscriber.Subscribe(topic, 2); code != 2 {
				t.Fatalf("granted %#x", code)
			}
			for qos := range byte(3) {
				payloads := []string{"first", strings.Repeat("large ", 50_000), "last"}
				for _, payload := range payloads {
					publisher.Publish(topic, qos, payload)
				}
				subscriber.Expect(payloads...)
			}
			publisher.Disconnect()
			subscriber.Disconnect()
		}
	})
}

func TestMosquittoClientsOfEachVersion(t *testing.T) {
	eachBroker(t, func(t *testing.T, wall *testbed.Wall) {
		for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
			subscriber := testbed.MosquittoSub(t, wall.Addr, "-V", version, "-q", "2", "-t", version)
			for _, qos := range []string{"0", "1", "2"} {
				testbed.MosquittoPub(t, wall.Addr, "-V", version, "-q", qos, "-t", version, "-m", "message at QoS "+qos)
				subscriber.WaitLog("message at QoS " + qos)
			}
		}
	})
}

func TestTheBrokersOwnSessionResumesThroughTheRelay(t *testing.T) {
	eachBroker(t, func(t *testing.T, wall *testbed.Wall) {
		for _, v := range []packet.Version{packet.V311, packet.V5} {
			id := "sleeper " + v.String()
			sleeper := testbed.Connect(t, wall.Addr, probe.Persistent(v, id))
			sleeper.Subscribe(2, id)
			publisher := testbed.Connect(t, wall.Addr, probe.Clean(v, "publisher"))
			publisher.Publish(id, 2, "in flight")
			sleeper.Peek("in flight")
			sleeper.Raw.Drop()
			publisher.Publish(id, 1, "queued")
			publisher.Raw.Disconnect()

			sleeper = testbed.Connect(t, wall.Addr, probe.Persistent(v, id))
			if !sleeper.Connack.SessionPresent {
				t.Fatal("Session Present is 0")
			}
			sleeper.Receive("in flight", "queued")
			sleeper.Raw.Disconnect()
		}
	})
}

func TestABrokerWithWolfMQTTsFaultsIsShielded(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.WolfMQTT()})
	wall := testbed.StartWall(t, broker.Addr(), "profile = \"wolfmqtt-2.0\"\n"+holdNone)

	for frame, spec := range map[string]string{"80 06 0001 0001 74 00": "MQTT-3.8.1-1", "a0 05 0001 0001 74": "MQTT-3.10.1-1"} {
		c := testbed.Connect(t, wall.Addr, probe.Clean(packet.V311, "faulty"))
		c.SendHex(frame)
		c.ExpectClose()
		wall.WaitAudit(testbed.Record{"spec": spec, "action": "close", "client_id": "faulty"})
	}
	if got := broker.Received(packet.SUBSCRIBE, packet.UNSUBSCRIBE); len(got) > 0 {
		t.Fatalf("the broker got %v", got)
	}

	c := testbed.Connect(t, wall.Addr, probe.Clean(packet.V5, "modern"))
	if limit, _ := c.Connack.Properties.Uint(packet.MaximumPacketSize); limit != 4096 {
		t.Errorf("Maximum Packet Size is %d", limit)
	}
	wall.WaitAudit(testbed.Record{"action": "repair", "from": "broker", "packet": "CONNACK"})

	filters := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	if codes := c.Subscribe(1, filters...); !slices.Equal(codes, slices.Repeat([]packet.Code{1}, len(filters))) {
		t.Fatalf("granted %v", codes)
	}
	c.Publish("z", 1, "through the last filter")
	c.Receive("through the last filter")

	large := probe.Message("z", 0, strings.Repeat("x", 4096))
	c.Send(&large)
	if last := c.ExpectClose(); len(last) != 1 || last[0].Disconnect.Code != packet.PacketTooLarge {
		t.Fatalf("got %v", last)
	}
}
