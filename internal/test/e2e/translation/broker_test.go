package translation_test

import (
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The other tests rest on this: aedes refuses 5.0, and its launcher notices every level.
func TestTheBrokerAloneRefuses5AndRecordsEachLevel(t *testing.T) {
	t.Parallel()
	broker := startAedes(t)

	const unacceptableProtocolVersion = 1
	_, err := testbed.StartMQTTJS(t).Try(t, broker.Addr, testbed.JSOptions{Version: v5, ClientID: "new", Username: user, Password: password})
	expectRefusal(t, err, unacceptableProtocolVersion)

	testbed.ConnectPaho(t, broker.Addr, testbed.PahoOptions{Version: v31, ClientID: "old", Username: user, Password: password})
	startBridge(t, broker.Addr, "topic # both")
	const bridgeLevel = 0x80 | v311
	testbed.Eventually(t, "the levels of 3.1, 5.0 and a bridge", func() bool {
		return slices.Equal(broker.ProtocolLevels(), []int{v31, v5, bridgeLevel})
	})
}
