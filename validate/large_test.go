package validate_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func connectedV5() *validate.Conn {
	c := new(validate.Conn)
	c.Note(validate.FromClient, frame(`10: "MQTT" 05 02 003c [] "a"`))
	c.Note(validate.FromBroker, frame(`20: 00 00 [22 ffff]`))
	return c
}

func withUserProperties(size int) []byte {
	entry := packet.Properties{}.WithUser(nil, nil)
	return (&packet.Publish{Topic: []byte("t"), Properties: bytes.Repeat(entry, size/len(entry))}).Append(nil, packet.V5)
}

func asText(payload string) []byte {
	text := packet.Properties{}.WithUint(packet.PayloadFormatIndicator, 1)
	return (&packet.Publish{Topic: []byte("t"), QoS: 1, ID: 0xffff, Properties: text, Payload: []byte(payload)}).Append(nil, packet.V5)
}

func overflowProperties() []validate.Violation {
	var f validate.Frame
	connectedV5().Next(validate.FromClient, withUserProperties(256<<10+5), &f)
	return f.Violations
}

func TestOnlyAClientsPropertiesAreLimited(t *testing.T) {
	var f validate.Frame
	if found := overflowProperties(); len(found) != 1 || found[0].Check.Name() != "property.size" || found[0].Action != validate.ActionClose {
		t.Errorf("over the limit: %v", found)
	}
	for from, size := range map[validate.Direction]int{validate.FromClient: 256 << 10, validate.FromBroker: 1 << 20} {
		if connectedV5().Next(from, withUserProperties(size), &f); f.Verdict != validate.Forward || len(f.Violations) > 0 {
			t.Errorf("%d bytes from the %v: %v", size, from, f.Violations)
		}
	}
}

func TestTextThatIsTestedAsItArrivesGetsTheSameVerdict(t *testing.T) {
	text := strings.Repeat("aé€😀", 60_000)
	payloads := map[string]bool{text: true, text[:len(text)-1]: false, "\x80" + text: false}
	for at := 300_000; at < 300_010; at++ {
		payloads[text[:at]+"\xff"+text[at:]] = false
		payloads[text[:at]+text[at+1:]] = at == 300_000
	}
	for _, read := range []int{1001, 4099, 300_013} {
		c := connectedV5() // one for all, so that nothing may carry over to the next frame
		for payload, valid := range payloads {
			var f validate.Frame
			data := asText(payload)
			for n := read; c.Next(validate.FromBroker, data[:min(n, len(data))], &f) == validate.NeedMore; {
				n += read
			}
			if failed := slices.ContainsFunc(f.Violations, func(v validate.Violation) bool { return strings.Contains(v.Check.Name(), "format") }); failed == valid {
				t.Fatalf("in reads of %d, text that is valid (%v) has %v", read, valid, f.Violations)
			}
		}
	}
}

func TestPeekPublishResolvesAnAliasAndDefinesNone(t *testing.T) {
	c, define, use := connectedV5(), frame(`30: "a/b" [23 0001]`), frame(`30: "" [23 0001] 78`)
	topics := func() string {
		first, _ := c.PeekPublish(validate.FromClient, define)
		second, _ := c.PeekPublish(validate.FromClient, use)
		return fmt.Sprintf("%s,%s", first.Topic, second.Topic)
	}
	before := topics()
	c.Next(validate.FromClient, define, new(validate.Frame))
	if _, whole := c.PeekPublish(validate.FromClient, use[:len(use)-1]); before != "a/b," || topics() != "a/b,a/b" || whole {
		t.Errorf("topics %q, then %q; a part is whole: %v", before, topics(), whole)
	}
}

// BenchmarkLargeFrames times the call that completes a frame, which is the longest.
func BenchmarkLargeFrames(b *testing.B) {
	for name, data := range map[string][]byte{
		"16 MiB of text":        asText(strings.Repeat("aé€😀", 16<<20/10)),
		"256 KiB of properties": withUserProperties(256 << 10),
		"16 MiB of properties":  withUserProperties(16 << 20),
		"1 MiB of filters":      (&packet.Subscribe{ID: 1, Subscriptions: slices.Repeat([]packet.Subscription{{Filter: []byte("a")}}, 250_000)}).Append(nil, packet.V5),
		"32,000 levels":         (&packet.Publish{Topic: bytes.Repeat([]byte("a/"), 32_000)}).Append(nil, packet.V5),
	} {
		b.Run(name, func(b *testing.B) {
			var f validate.Frame
			for b.Loop() {
				b.StopTimer()
				c := connectedV5()
				c.Next(validate.FromClient, data[:max(0, len(data)-64<<10)], &f)
				b.StartTimer()
				c.Next(validate.FromClient, data, &f)
			}
		})
	}
}
