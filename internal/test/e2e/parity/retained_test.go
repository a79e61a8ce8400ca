package parity_test

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The setpoint is published at QoS 0, which mosquitto does not queue for a link that is away.
func TestRetainedValueThatChangedInAGapReachesTheDevice(t *testing.T) {
	gaps := map[string]bool{"link down": false, "mqttwall down": true}
	eachCase(t, gaps, func(t *testing.T, v packet.Version, stopWall bool) {
		broker := startMosquitto(t, "")
		network := testbed.Forward(t, broker.Addr)
		wall := startNode(t, network.Addr(), "")
		application := testbed.Connect(t, broker.Addr, probe.Clean(v, "application"))
		publishRetained(t, application, "setpoint", "18")
		connect := probe.Persistent(v, "thermostat")
		device := subscriber(t, wall.Addr, connect, "setpoint")
		device.Receive("18")

		if stopWall {
			wall.Stop()
			publishRetained(t, application, "setpoint", "22")
			wall.Start()
			device = testbed.Resume(t, wall.Addr, connect)
		} else {
			network.Refuse()
			wall.waitLinksUp(0)
			publishRetained(t, application, "setpoint", "22")
			network.Restore()
		}

		receiveAll(t, device, "22")
	})
}
