package explain

import (
	"encoding/hex"
	"io"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/validate/packet"
)

var validFrames = []string{
	"101f00044d51545405c6003c03210001000161000002c3a9000162000175000170",
	"320e0004612fc3a90001040300017a78",
	"820d0001020b010001230100012b02",
	"900400010000",
	"f009180715000464656d6f",
}

func TestNoStartOfAValidFrameIsFaulted(t *testing.T) {
	for _, frame := range validFrames {
		for n := 2; n <= len(frame); n += 2 {
			var out strings.Builder
			if err := Write(&out, frame[:n], Options{Version: packet.V5}); err != nil || strings.Contains(out.String(), "finding") {
				t.Errorf("%s: %v\n%s", frame[:n], err, &out)
			}
		}
	}
}

func FuzzFrames(f *testing.F) {
	for _, frame := range validFrames {
		data, _ := hex.DecodeString(frame)
		f.Add(data, byte(2))
	}
	f.Fuzz(func(t *testing.T, data []byte, level byte) {
		if err := Write(io.Discard, hex.EncodeToString(data), Options{Version: packet.V31 + packet.Version(level%3)}); err != nil {
			t.Fatal(err)
		}
	})
}
