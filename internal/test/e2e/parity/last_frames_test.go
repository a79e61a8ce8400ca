package parity_test

import (
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Ending a session takes a new connection to the broker, which must not pass the link's last frames.
func TestLastMessageOfACleanClientIsDelivered(t *testing.T) {
	endings := map[string]func(*testbed.Client){
		"publish and disconnect": func(client *testbed.Client) {
			message := probe.Message("t/a", 0, "x")
			client.Send(&message, &packet.Disconnect{})
		},
		"will": func(client *testbed.Client) { client.Raw.Close() },
	}
	eachCase(t, endings, func(t *testing.T, v packet.Version, end func(*testbed.Client)) {
		const clients = 40
		faults := lenient.WolfMQTT()
		faults.ConnectOvertakes = 50 * time.Millisecond
		broker := testbed.StartLenient(t, lenient.Options{Faults: faults})
		wall := startNode(t, broker.Addr(), "profile = \"wolfmqtt-2.0\"\n[sessions]\nhold = \"all\"")

		for _, id := range numbered("sensor", clients) {
			end(testbed.Connect(t, wall.Addr, withWill(probe.Clean(v, id), packet.Will{Topic: []byte("t/a"), Payload: []byte("x")})))
		}

		rig.Poll(t.Context(), func() bool { return len(routed(broker, "t/a")) >= clients })
		if got := len(routed(broker, "t/a")); got != clients {
			t.Errorf("%d of %d messages were delivered", got, clients)
		}
	})
}
