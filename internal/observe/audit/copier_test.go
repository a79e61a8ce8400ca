package audit

import (
	"io"
	"math"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/mqttwall/mqttwall/rules"
)

type receiver struct {
	disk
	maxLine int
}

func (r *receiver) MaxLine() int { return r.maxLine }

func (r *receiver) Receive(_ time.Time, _ Event, line []byte) { _, _ = r.Write(append(line, '\n')) }

func TestTheCopyGoesOnWhileTheOutputStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		defer reader.Close()
		copied := &receiver{maxLine: MinLine}
		l := open(t, Options{Node: "edge-1", Output: pipe, CopyTo: copied})
		for range 100 {
			l.Write(sample)
			time.Sleep(window / 10)
		}
		time.Sleep(2 * window)
		if lines, total := read(copied.String()); total != 100 || lines[0].Node != "edge-1" || lines[0].Detail != sample.Detail {
			t.Errorf("the copy has %s", copied)
		}
	})
}

func TestTheLargestRecordIsCutToFitAndStaysJSON(t *testing.T) {
	text := "é" + strings.Repeat("\x1b", 5000)
	largest := Record{
		Event: Violation, Check: strings.Repeat("c", 50), Spec: "MQTT-3.8.1-1", Action: "repair", WouldBe: "close", From: FromClient,
		Rule: text[:100], Listener: text[:100], Upstream: text[:100], ClientID: text, Username: text, Topic: text, Detail: text,
		Remote: netip.MustParseAddrPort("[2001:db8:1111:2222:3333:4444:5555:6666]:65535"), Version: "3.1.1", Packet: "UNSUBSCRIBE",
		Evidence: []byte(text), Offset: 1 << 28, Count: math.MaxUint64,
	}.WithCert(&rules.Certificate{Subject: text, Issuer: text, Serial: strings.Repeat("f", 500), Fingerprint: strings.Repeat("f", 64)})
	for _, limit := range []int{MinLine, 7600} {
		copied := &receiver{maxLine: limit}
		l := open(t, Options{Node: text[:100], Output: io.Discard, CopyTo: copied})
		l.Write(largest)
		must(t, l.Close())
		raw := strings.TrimSpace(copied.String())
		lines, _ := read(raw)
		if len(lines) != 1 || len(raw) > limit || strings.ContainsFunc(raw, func(r rune) bool { return r > unicode.MaxASCII }) {
			t.Fatalf("for %d bytes there came %d: %s", limit, len(raw), raw)
		}
		if whole := lines[0].ClientID == text[:maxText]+ellipsis; whole != (limit > MinLine) {
			t.Errorf("in %d bytes the client id is %q", limit, lines[0].ClientID)
		}
	}
}
