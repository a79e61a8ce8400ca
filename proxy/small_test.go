package proxy

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestARefusalIsNoLargerThanTheClientTakes(t *testing.T) {
	s := start(t, lenient.Options{}, "[policy]\ndefault = 'deny'")
	for maxSize, connacks := range map[uint32]int{4: 0, 5: 1} {
		for _, wrongFlags := range []byte{0, 2} {
			c, connect := testbed.Dial(t, s.addr), probe.Clean(packet.V5, "dev")
			connect.Properties = connect.Properties.WithUint(packet.MaximumPacketSize, maxSize)
			frame := connect.Append(nil)
			frame[0] |= wrongFlags
			c.Raw.Version = packet.V5
			testbed.Must(t, c.Raw.SendRaw(frame))
			if got := c.ExpectClose(); len(got) > connacks || wrongFlags == 0 && len(got) < connacks {
				t.Errorf("Maximum Packet Size %d, flags %d: got %v", maxSize, wrongFlags, got)
			}
			c.Raw.Close()
		}
	}
}
