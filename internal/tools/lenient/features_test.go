package lenient

import (
	"bytes"
	"encoding/hex"
	"testing"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestFaultsAtCONNECT(t *testing.T) {
	const accepted3, accepted5 = "20020000", "2006000003220010"
	bridge, typedWill := probe.Clean(packet.V311, "c"), probe.Clean(packet.V5, "c")
	bridge.Bridge = true
	typedWill.Will = &packet.Will{Topic: []byte("t"), Properties: packet.Properties{}.WithBytes(packet.ContentType, []byte("a"))}
	for name, c := range map[string]struct {
		faults          Faults
		connect         packet.Connect
		without, faulty string
	}{
		"refuses 3.1.1":     {Faults{No311: true}, probe.Clean(packet.V311, "c"), accepted3, "20020001 close"},
		"hangs up on 3.1.1": {Faults{HangUpOn311: true}, probe.Clean(packet.V311, "c"), accepted3, "close"},
		"hangs up on 5.0":   {Faults{HangUpOn5: true}, probe.Clean(packet.V5, "c"), accepted5, "close"},
		"misreads 5.0":      {Faults{Misreads5: true}, probe.Clean(packet.V5, "c"), accepted5, accepted3},
		"bridge":            {Faults{NoBridges: true}, bridge, accepted3, "close"},
		"typed will":        {Faults{HangUpOnWillContentType: true}, typedWill, accepted5, "close"},
		"no assigned id": {
			Faults{NoAssignedID: true}, probe.Clean(packet.V5, ""), "201200000f220010120009" + hex.EncodeToString([]byte("lenient-1")), accepted5,
		},
	} {
		t.Run(name, func(t *testing.T) {
			for want, faults := range map[string]Faults{c.without: {}, c.faulty: c.faults} {
				b := newBench(t, faults)
				id := b.Open()
				b.deliver(b.Receive(id, c.connect.Append(nil), b.now))
				b.expect(id, want)
			}
		})
	}
}

func TestFaultsOfSubscriptionsIn5(t *testing.T) {
	const (
		granted  = "900400010000"
		plain    = "30050001740061"
		retained = "31050001740061"
		share    = "8210 0001 00 000a 2473686172652f672f74 00" // $share/g/t
	)
	for name, c := range map[string]struct {
		faults          Faults
		frames          string
		without, faulty string
	}{
		"dead share":   {Faults{DeadShares: true}, share + plain, granted + " " + plain, granted},
		"fatal share":  {Faults{HangUpOnShares: true}, share, granted, "close"},
		"identifier":   {Faults{IgnoreSubscriptionIDs: true}, "8209 0001 020b07 000174 00" + plain, granted + " 3007000174020b0761", granted + " " + plain},
		"no local":     {Faults{IgnoreNoLocal: true}, "8207 0001 00 000174 04" + plain, granted, granted + " " + plain},
		"as published": {Faults{IgnoreRetainAsPublished: true}, "8207 0001 00 000174 08" + retained, granted + " " + retained, granted + " " + plain},
	} {
		t.Run(name, func(t *testing.T) {
			for want, faults := range map[string]Faults{c.without: {}, c.faulty: c.faults} {
				b := newBench(t, faults)
				id := b.connect(probe.Clean(packet.V5, "c"))
				b.send(id, c.frames)
				b.expect(id, want)
			}
		})
	}
}

func TestStripWillUserProperties(t *testing.T) {
	typed := packet.Properties{}.WithBytes(packet.ContentType, []byte("a"))
	connect := probe.Clean(packet.V5, "c")
	connect.Will = &packet.Will{Topic: []byte("t"), Properties: typed.WithUser([]byte("k"), []byte("v"))}
	for strips, want := range map[bool]packet.Properties{false: connect.Will.Properties, true: typed} {
		b := newBench(t, Faults{StripWillUserProperties: strips})
		b.Closed(b.connect(connect), b.now)
		if len(b.Routed) != 1 || !bytes.Equal(b.Routed[0].Properties, want) {
			t.Errorf("with StripWillUserProperties %t: routed %v", strips, b.Routed)
		}
	}
}
