package gate_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// notebook watches one client id.
type notebook struct {
	clientID string
	lines    []string
}

func (n *notebook) Watches(c rules.Client) bool { return c.ID == n.clientID }

func (n *notebook) Record(e trace.Event) {
	n.lines = append(n.lines, map[trace.Kind]string{
		trace.Received:  fmt.Sprintf("%v from the %v, %q", e.Header.Type, e.From, e.Topic),
		trace.Sent:      fmt.Sprintf("%v as the %v, %x, link: %t", e.Header.Type, e.From, e.Frame, e.Link),
		trace.Connected: "connected",
		trace.Ended:     "ended by the " + e.By + ": " + e.Why,
		trace.Audited:   "audited " + e.Audit.Check,
	}[e.Kind])
}

func TestARecorderSeesOnlyTheLiveConnectionsThatItWatches(t *testing.T) {
	g := gate.New(parse(t, ""), nil, zerolog.Nop())
	watched, other := connected(g, "watched"), connected(g, "other")
	book, publish := &notebook{clientID: "watched"}, testbed.Hex(t, "30 04 0001 74 78")
	var f validate.Frame

	g.Watch(book)
	g.Configure(parse(t, "")) // a reload keeps the recorder
	for _, p := range []*gate.Peer{watched, other} {
		p.Connected()
		p.Next(validate.FromClient, publish, &f)
		g.NewLink(p.Client()).SentPublish(validate.FromClient, publish, new(packet.Publish))
		p.Raise(validate.KeepAliveTimeout, validate.FromClient, "")
		p.Ended(gate.ByClient, "it left")
	}
	g.Watch(nil)
	watched.Next(validate.FromClient, publish, &f)

	want := []string{
		"connected", `PUBLISH from the client, "t"`, `PUBLISH as the client, 300400017478, link: true`,
		"audited " + validate.KeepAliveTimeout.Name(), "ended by the client: it left",
	}
	if !slices.Equal(book.lines, want) {
		t.Errorf("recorded %q, want %q", book.lines, want)
	}
}

func TestAFrameAllocatesNothingWhileNobodyWatches(t *testing.T) {
	p := connected(gate.New(parse(t, ""), nil, zerolog.Nop()), "a")
	publish, f := testbed.Hex(t, "30 04 0001 74 78"), new(validate.Frame)
	if allocations := testing.AllocsPerRun(100, func() { p.Next(validate.FromClient, publish, f) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
