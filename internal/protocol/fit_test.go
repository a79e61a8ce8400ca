package protocol

import (
	"bytes"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestFitConnackDropsTheLeastImportantFirst(t *testing.T) {
	all := packet.Properties{}.WithUint(packet.ServerKeepAlive, 10).WithUint(packet.ReceiveMaximum, 20).
		WithUint(packet.MaximumPacketSize, 4096).WithUint(packet.TopicAliasMaximum, 10).
		WithUser([]byte("k"), []byte("v")).WithBytes(packet.ReasonString, []byte("hi"))
	for maxSize, kept := range map[int]int{0: 6, 31: 6, 30: 5, 25: 4, 18: 3, 12: 2, 8: 1, 7: 6} {
		c := packet.Connack{Properties: all}
		fits := FitConnack(&c, maxSize)
		if fits != (maxSize != 7) || fits != Fits(c.Append(nil, packet.V5), maxSize) ||
			!bytes.HasPrefix(all, c.Properties) || len(slices.Collect(c.Properties.All())) != kept {
			t.Errorf("%d bytes: fits %t with % x, want the first %d properties", maxSize, fits, c.Properties, kept)
		}
	}
}
