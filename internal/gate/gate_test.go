package gate_test

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

var remote = netip.MustParseAddrPort("192.0.2.1:4000")

func parse(t *testing.T, extra string) gate.Settings {
	t.Helper()
	cfg, err := config.Parse([]byte("data_dir='d'\n[[listener]]\nurl='mqtt://127.0.0.1:1'\n[[upstream]]\nurl='mqtt://127.0.0.1:2'\n"+extra), ".")
	testbed.Must(t, err)
	return cfg.GateSettings()
}

// connected returns a Peer that has seen its CONNECT and CONNACK.
func connected(g *gate.Gate, id string) *gate.Peer {
	p := g.NewPeer("edge", remote, nil)
	client := p.Client()
	client.ID, client.Version = id, packet.V311
	p.Identify(client)
	connect := probe.Clean(packet.V311, id)
	p.Sent(validate.FromClient, connect.Append(nil))
	p.Sent(validate.FromBroker, new(packet.Connack).Append(nil, packet.V311))
	return p
}

func TestOnlyAClientsOwnClosingFaultsEarnABan(t *testing.T) {
	g := gate.New(parse(t, "[bans]\nviolations=2"), nil, zerolog.Nop())
	admitted := func() bool {
		_, ok := g.AdmitAddress("edge", remote)
		return ok
	}
	var f validate.Frame
	for range 3 {
		connected(g, "a").Next(validate.FromBroker, testbed.Hex(t, "00"), &f)
		connected(g, "a").Next(validate.FromClient, testbed.Hex(t, "30 03 0001 09"), &f) // only logged
		connected(g, "a").Raise(validate.KeepAliveTimeout, validate.FromClient, "")
		g.NewLink(connected(g, "a").Client()).Next(validate.FromClient, testbed.Hex(t, "00"), &f)
	}
	connected(g, "a").Next(validate.FromClient, testbed.Hex(t, "00"), &f)
	if !admitted() {
		t.Fatal("banned after one fault of its own")
	}
	connected(g, "a").Next(validate.FromClient, testbed.Hex(t, "00"), &f)
	if admitted() {
		t.Fatal("not banned after two")
	}
}

func TestRegistryListsCountsAndKicks(t *testing.T) {
	g := gate.New(parse(t, ""), nil, zerolog.Nop())
	var kicked []string
	for _, id := range []string{"kept", "stolen", "ruled-out"} {
		p := connected(g, id)
		p.Register(gate.Relayed, func(_ packet.Code, why string) {
			kicked = append(kicked, id)
			p.Ended(gate.ByWall, why)
			p.Ended(gate.ByWall, why)
		})
		p.Connected()
	}
	if all := g.Clients(); len(all) != 3 || all[0].Client.ID != "kept" || all[2].Remote != remote {
		t.Fatalf("listed %+v", all)
	}
	testbed.Must(t, g.Blocks.Add(guard.Block{Kind: guard.BlockClientID, Value: "stolen"}))
	g.Configure(parse(t, "[[rule]]\nname='r'\naction='deny'\non=['connect']\nclient_ids=['ruled-*']"))
	if got := strings.Join(kicked, " "); got != "stolen ruled-out" {
		t.Errorf("kicked %q", got)
	}
	if got := g.Connections()[gate.Lane{Listener: "edge", Path: gate.Relayed}]; got != (gate.ConnectionCount{Open: 1, Total: 3}) {
		t.Errorf("counted %+v", got)
	}
	if refusal := connected(g, "stolen").MayConnect(new(packet.Connect)); refusal == nil || refusal.Code != packet.Banned {
		t.Errorf("a blocked client gets %v", refusal)
	}
}

func TestAClientAdmittedDuringAReloadIsJudgedAgain(t *testing.T) {
	g := gate.New(parse(t, ""), nil, zerolog.Nop())
	p, kicked := connected(g, "late"), false
	g.Configure(parse(t, "[[rule]]\nname='r'\naction='deny'\non=['connect']"))
	p.Register(gate.Held, func(packet.Code, string) { kicked = true })
	if _, admitted := g.RejudgeOne(p); admitted || !kicked {
		t.Fatal("it slipped through")
	}
}

func TestTrafficCountsWholeFramesOnce(t *testing.T) {
	g := gate.New(parse(t, ""), nil, zerolog.Nop())
	frame := testbed.Hex(t, "30 04 0001 74 78")
	var f validate.Frame
	for range 2 {
		p := connected(g, "a")
		p.Next(validate.FromClient, frame[:4], &f)
		p.Next(validate.FromClient, frame, &f)
	}
	var want gate.Traffic
	want[validate.FromClient][packet.PUBLISH] = gate.Volume{Frames: 2, Bytes: 12}
	if got := g.Traffic(); got != want {
		t.Fatalf("counted %v", got)
	}
}

func TestTheLogBoundsAStrangersText(t *testing.T) {
	var log bytes.Buffer
	g := gate.New(parse(t, ""), nil, zerolog.New(&log))
	connected(g, strings.Repeat("x", 60_000)).Ended(gate.ByClient, "gone")
	if log.Len() > 512 || !strings.Contains(log.String(), `"by":"client","reason":"gone"`) {
		t.Fatalf("logged %.600s", &log)
	}
}
