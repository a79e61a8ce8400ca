package parity_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const limitedMosquitto = "max_keepalive 10\nretain_available false\nmax_qos 1"

func TestDeviceIsToldTheBrokersKeepAlive(t *testing.T) {
	t.Parallel()
	wall := startNode(t, startMosquitto(t, limitedMosquitto).Addr, "")
	for _, visit := range []string{"first", "second"} {
		device := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V5, "device"))
		if seconds, told := device.Connack.Properties.Uint(packet.ServerKeepAlive); seconds != 10 {
			t.Errorf("the %s CONNACK has the Server Keep Alive %d (present: %t), want 10", visit, seconds, told)
		}
		device.Raw.Disconnect()
	}
}

func TestRetainedWillIsRefusedWhereTheBrokerRetainsNothing(t *testing.T) {
	t.Parallel()
	wall := startNode(t, startMosquitto(t, limitedMosquitto).Addr, "")
	testbed.Connect(t, wall.Addr, probe.Persistent(packet.V5, "returning")).Raw.Disconnect()
	for _, id := range []string{"new", "returning"} {
		connect := withWill(probe.Persistent(packet.V5, id), packet.Will{Retain: true, Topic: []byte("status"), Payload: []byte("offline")})
		if code := refusal(t, wall.Addr, connect).Code; code != packet.RetainNotSupported {
			t.Errorf("the %s device got %v, want %v", id, code, packet.RetainNotSupported)
		}
	}
}

func TestRedirectReachesTheDevice(t *testing.T) {
	t.Parallel()
	texts := map[packet.PropertyID]string{packet.ServerReference: "other.example:1883", packet.ReasonString: "this region has moved"}
	for _, code := range []packet.Code{packet.UseAnotherServer, packet.ServerMoved} {
		for _, id := range []string{"new", "returning"} {
			t.Run(fmt.Sprint(code, "/", id), func(t *testing.T) {
				t.Parallel()
				broker := testbed.StartLenient(t, lenient.Options{})
				wall := startNode(t, broker.Addr(), "")
				testbed.Connect(t, wall.Addr, probe.Persistent(packet.V5, "returning")).Raw.Disconnect()
				redirect := packet.Connack{Code: code}
				for property, text := range texts {
					redirect.Properties = redirect.Properties.WithBytes(property, []byte(text))
				}
				broker.Change(func(o *lenient.Options) { o.Refusal = redirect })
				broker.Kick("returning")
				wall.waitLinksUp(0)

				connack := refusal(t, wall.Addr, probe.Persistent(packet.V5, id))

				if connack.Code != code {
					t.Errorf("the device got %v, want %v", connack.Code, code)
				}
				for property, want := range texts {
					if got, _ := connack.Properties.Bytes(property); string(got) != want {
						t.Errorf("the %v is %q, want %q", property, got, want)
					}
				}
			})
		}
	}
}

// MQTT-3.1.2-24. The CONNACK of mosquitto fits, so the client gets in directly.
func TestConnackFitsTheClientsMaximumPacketSize(t *testing.T) {
	t.Parallel()
	const limit = 12
	broker := startMosquitto(t, "")
	wall := startNode(t, broker.Addr, "")
	for _, c := range []struct {
		name, addr string
		connect    packet.Connect
	}{
		{"direct", broker.Addr, probe.Persistent(packet.V5, "direct")},
		{"relayed", wall.Addr, probe.Clean(packet.V5, "relayed")},
		{"held", wall.Addr, probe.Persistent(packet.V5, "held")},
		{"resuming", wall.Addr, probe.Persistent(packet.V5, "held")},
	} {
		c.connect.Properties = c.connect.Properties.WithUint(packet.MaximumPacketSize, limit)
		client := testbed.Dial(t, c.addr)
		client.Raw.Version = packet.V5
		testbed.Must(t, client.Raw.SendRaw(c.connect.Append(nil)))
		if f := client.Expect(packet.CONNACK); len(f.Raw) > limit || f.Connack.Code != packet.Success {
			t.Errorf("the %s client got %v in %d bytes, want success in at most %d", c.name, f.Connack.Code, len(f.Raw), limit)
		}
		client.Raw.Disconnect()
	}
}
