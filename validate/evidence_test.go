package validate_test

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const secret = `"ZZZZZZZZ"`

// secretFrames each hold secrets, and a logged fault so that there is evidence.
var secretFrames = []struct{ opening, frame string }{
	{"", `10: "MQTT" 04 c6 003c "a\t" "w" S "u" S`},
	{"", `10: "MQIsdp" 03 c6 003c "a\t" "w" S "u" S`},
	{"", `10: "MQTT" 05 c6 003c [15 "m" 16 S 21 0001] "a\t" [03 "c"] "w" S "u" S`},
	{"open 4", `32: "t\t" 0001 5a5a5a5a5a5a5a5a`},
	{"open 5", `32: "t\t" 0001 [03 "c"] 5a5a5a5a5a5a5a5a`},
	{"open 5", `f0: 19 [15 "m" 16 S 1f "r"]`},
}

func TestEvidenceShowsWhatIsNoSecret(t *testing.T) {
	newPlayer(t, `c 10: "MQTT" 04 c7 003c "a" "w" "bye" "u" "pw" => close connect.reserved@9 `+
		`evidence=101c00044d51545404c7003c00016100017700032a2a2a0001750002`)
}

// Every cut and every changed byte is tried, but for changes that turn a secret
// into a well-formed field of another kind: no reader could tell.
func TestEvidenceHoldsNoSecret(t *testing.T) {
	t.Parallel()
	for _, c := range secretFrames {
		original := frame(strings.ReplaceAll(c.frame, "S", secret))
		variants := [][]byte{original}
		for i := 2; i < len(original); i++ {
			cut := slices.Clone(original[:i])
			cut[1] = byte(i - 2)
			variants = append(variants, cut)
			for b := range 256 {
				changed := slices.Clone(original)
				changed[i] = byte(b)
				variants = append(variants, changed)
			}
		}
		opened := newPlayer(t, "observe")
		if c.opening != "" {
			opened.play(c.opening)
		}
		for _, data := range variants {
			var f validate.Frame
			conn := opened.conn // nothing is in flight, so a copy shares nothing
			conn.Next(validate.FromClient, data, &f)
			for _, v := range f.Violations {
				if bytes.Contains(v.Evidence[:cap(v.Evidence)], []byte("ZZ")) && !disguised(&f) {
					t.Fatalf("%x: %v shows %s", data, v.Check, hex.EncodeToString(v.Evidence))
				}
			}
		}
	}
}

// disguised reports whether a frame parses to its end, with the secret in a field that is shown.
func disguised(f *validate.Frame) bool {
	for _, v := range f.Violations {
		if name := v.Check.Name(); strings.HasPrefix(name, "packet.") || name == "property.unknown" {
			return false
		}
	}
	shown := [][]byte{f.Publish.Topic, f.Connect.ClientID, f.Connect.Username}
	lists := []packet.Properties{f.Publish.Properties, f.Connect.Properties, f.Auth.Properties}
	if w := f.Connect.Will; w != nil {
		shown, lists = append(shown, w.Topic), append(lists, w.Properties)
	}
	for _, list := range lists {
		shown = append(shown, list.Without(packet.AuthenticationData))
	}
	return f.Publish.ID == 0x5a5a || bytes.Contains(bytes.Join(shown, nil), []byte("Z"))
}

func TestEvidenceIsBounded(t *testing.T) {
	p := newPlayer(t, "open 4", `c 30: "`+strings.Repeat("a", 1000)+`#" => close topic.wildcard@1005`)
	if got := len(p.frame.Violations[0].Evidence); got != 256 {
		t.Errorf("evidence has %d bytes, want 256", got)
	}
}
