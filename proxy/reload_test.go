package proxy

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestNewRulesBindLiveConnections(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	c, unwanted := s.connect(packet.V311, "dev"), s.connect(packet.V5, "unwanted")
	c.Subscribe(1, "#")
	c.Publish("secret/a", 1, "before")
	c.Receive("before")

	s.reload(denySecret + "[[rule]]\nname = 'out'\naction = 'deny'\non = ['connect']\nclient_ids = ['unwanted']")
	s.disconnected(unwanted, packet.NotAuthorized)
	s.broker.Inject(packet.Publish{Topic: []byte("secret/a"), Payload: []byte("withheld")})
	c.Publish("secret/a", 1, "dropped")
	c.Publish("open", 1, "after")
	c.Receive("after")

	s.reload("")
	c.Publish("secret/a", 1, "again")
	c.Receive("again")
}

func TestModeAndLimitsBindLiveConnections(t *testing.T) {
	s := start(t, lenient.Options{Faults: lenient.Faults{AcceptBadFlags: true}}, "[validation]\nmode = 'observe'")
	faulty, large := s.connect(packet.V5, "faulty"), s.connect(packet.V5, "large")
	const badSubscribe = "80 07 0001 00 0001 74 00"
	faulty.SendHex(badSubscribe)
	faulty.Expect(packet.SUBACK)
	s.logged(`"would_be":"close"`)

	s.reload("[limits]\nmax_packet_size = '100B'")
	faulty.SendHex(badSubscribe)
	s.disconnected(faulty, packet.MalformedPacket)
	large.SendHex("30 7f")
	s.disconnected(large, packet.PacketTooLarge)
}

func TestANewUpstreamAddressTakesNewClientsOnly(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	old, next := s.connect(packet.V311, "old"), testbed.StartLenient(t, lenient.Options{})
	s.write(next.Addr(), "")
	_, err := s.ReloadFile()
	testbed.Must(t, err)
	s.connect(packet.V311, "new")
	old.Ping()
	if !next.Session("new").Connected || !s.broker.Session("old").Connected {
		t.Fatal("a client is on the wrong broker")
	}
}

func TestAFailedReloadKeepsTheOldConfig(t *testing.T) {
	s := start(t, lenient.Options{}, denySecret)
	c := s.connect(packet.V311, "dev")
	busy := testbed.StartLenient(t, lenient.Options{}).Addr()
	for extra, cause := range map[string]string{
		"[limits]\nmax_paket_size = '1KiB'":         "max_packet_size",
		"[[listener]]\nurl = 'mqtt://" + busy + "'": busy,
	} {
		s.write(s.broker.Addr(), extra)
		if _, err := s.ReloadFile(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("got %v, want an error with %s", err, cause)
		}
		if codes := c.Subscribe(0, "secret/a"); !codes[0].Failed() {
			t.Fatal("the old rule is gone")
		}
	}
	s.logged("the old config stays")
}

func TestKeysThatNeedARestartAreNamed(t *testing.T) {
	s := start(t, lenient.Options{}, "")
	s.write(s.broker.Addr(), "[audit]\npath = 'elsewhere.jsonl'")
	if keys, err := s.ReloadFile(); err != nil || !slices.Equal(keys, []string{"audit.path"}) {
		t.Fatalf("got %q, %v", keys, err)
	}
	s.logged(`"need_restart":["audit.path"]`)
}

func TestStopTellsClientsWhyAndWaitsForNoOne(t *testing.T) {
	s := start(t, lenient.Options{}, "[limits]\nstop_timeout = '500ms'")
	mute := testbed.Dial(t, s.addr)
	old, modern := s.connect(packet.V311, "old"), s.connect(packet.V5, "modern")
	s.stop() // none of them closes its end
	s.disconnected(modern, packet.ServerShuttingDown)
	if last := append(old.ExpectClose(), mute.ExpectClose()...); len(last) > 0 {
		t.Errorf("a 3.x client got %v", last)
	}
	if _, err := s.ReloadFile(); err == nil || s.Ready() == nil || s.Server.Run(context.Background()) == nil {
		t.Error("a stopped server acts as if it were running")
	}
}
