package translation_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// startBridge runs a mosquitto that bridges to host:port.
func startBridge(t *testing.T, addr, settings string) *testbed.Mosquitto {
	t.Helper()
	return testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: fmt.Sprintf(
		"connection uplink\naddress %s\nremote_clientid branch\nremote_username %s\nremote_password %s\n%s\n", addr, user, password, settings)})
}

func TestAMosquittoBridgeCarriesEachMessageOnce(t *testing.T) {
	t.Parallel()
	for _, bridge := range []struct{ name, settings, upstreamKeys string }{
		{name: "default"},
		{name: "3.1", settings: "bridge_protocol_version mqttv31"},
		{name: "5.0", settings: "bridge_protocol_version mqttv50", upstreamKeys: `grant_anyway = ["retain_as_published"]`},
	} {
		for topics, maxQoS := range map[string]byte{"topic # both": 0, "topic # both 2": 2} {
			t.Run(fmt.Sprintf("%s at QoS %d", bridge.name, maxQoS), func(t *testing.T) {
				t.Parallel()
				exchangeOverBridge(t, newScene(t, bridge.upstreamKeys), bridge.settings+"\n"+topics, maxQoS)
			})
		}
	}
}

func exchangeOverBridge(t *testing.T, s scene, settings string, maxQoS byte) {
	// Once this has reached the branch, the bridge has subscribed.
	ready := testbed.Message{Topic: "ready", Payload: "yes", Retain: true}
	centre := s.native(t, "#")
	pass(t, ready, centre, centre)
	branch := testbed.ConnectPaho(t, startBridge(t, s.wall.Addr, settings).Addr, testbed.PahoOptions{ClientID: "local"})
	subscribe(t, branch, "#")
	branch.Expect(ready.Payload)

	// The sides take turns, so the echo of a message would come ahead of the answer to it.
	cross := func(m testbed.Message, from, to peer) {
		t.Helper()
		pass(t, m, from, from)
		m.QoS, m.Retain = min(m.QoS, maxQoS), false
		expect(t, to, m)
	}
	for qos := range byte(3) {
		question := testbed.Message{Topic: "talk", Payload: fmt.Sprint("question at QoS ", qos), QoS: qos}
		answer := testbed.Message{Topic: "talk", Payload: fmt.Sprint("answer at QoS ", qos), QoS: qos}
		cross(question, branch, centre)
		cross(answer, centre, branch)
		// The same words from the other side are no echo.
		cross(answer, branch, centre)
		cross(question, centre, branch)
	}
	state := testbed.Message{Topic: "state", Payload: "open", QoS: maxQoS, Retain: true}
	cross(state, branch, centre)
	cross(marker("end/centre"), centre, branch)
	cross(marker("end/branch"), branch, centre)
	expect(t, s.native(t, state.Topic), state)
}
