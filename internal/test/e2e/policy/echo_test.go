package policy_test

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestAnExceptionCoversTheBrokersEcho(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{AcceptBadPublish: true}})
	wall := testbed.StartWall(t, broker.Addr(), "[[exception]]\nchecks = ['string.utf8']\naction = 'log'\nclient_ids = ['old-*']")
	other := testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, "new"))
	other.Subscribe(1, "#")
	for _, connect := range []packet.Connect{probe.Clean(packet.V311, "old-relayed"), probe.Persistent(packet.V311, "old-held")} {
		device := testbed.Connect(t, wall.Addr, connect)
		device.Subscribe(1, "#")
		device.Publish("caf\xe9", 1, "echo")
		device.Receive("echo")
	}
	broker.Inject(probe.Message("sound", 1, "marker"))
	other.Receive("marker")
}
