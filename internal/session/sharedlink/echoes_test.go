package sharedlink

import (
	"testing"

	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestTheSameBytesWithOtherPropertiesWaitForTheFirstEcho(t *testing.T) {
	t.Parallel()
	e := &hubWithoutBroker().echoes
	withProperties := func(properties string) *awaited {
		return &awaited{dropped: dropped{properties: properties}, qos: packet.QoS(1), certain: true}
	}
	first := withProperties("a")
	if e.add(first); !e.admits(withProperties("a")) || e.admits(withProperties("b")) {
		t.Error("only a message that is alike may follow")
	}
	if e.remove(first); !e.admits(withProperties("b")) {
		t.Error("the other message still waits")
	}
}
