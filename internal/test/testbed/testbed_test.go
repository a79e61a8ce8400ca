package testbed

import (
	"errors"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestReservedPortsDiffer(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for range 300 {
		seen[Addr(t)] = true
	}
	if len(seen) != 300 {
		t.Errorf("%d different ports out of 300", len(seen))
	}
}

func TestMosquittoKeepsSessionsOverARestart(t *testing.T) {
	t.Parallel()
	broker := StartMosquitto(t, MosquittoOptions{Persistence: true, Users: map[string]string{"ann": "secret"}})
	if _, err := TryPaho(t, broker.Addr, PahoOptions{ClientID: "stranger"}); err == nil {
		t.Error("a stranger got in")
	}
	session := []string{"-u", "ann", "-P", "secret", "-t", "t", "-q", "1", "-c", "-i", "device"}
	MosquittoSub(t, broker.Addr, session...).Kill()
	broker.Restart()
	MosquittoPub(t, broker.Addr, "-u", "ann", "-P", "secret", "-t", "t", "-q", "1", "-m", "while away")
	MosquittoSub(t, broker.Addr, session...).WaitLog("while away")
}

func TestForwarderFreezesCutsAndRefuses(t *testing.T) {
	t.Parallel()
	network := Forward(t, StartLenient(t, lenient.Options{}).Addr())
	c := Connect(t, network.Addr(), probe.Clean(packet.V311, "c"))
	network.Freeze()
	c.SendHex("c0 00")
	if f, err := c.Raw.Await(50*time.Millisecond, probe.Any); !errors.Is(err, probe.ErrTimeout) {
		t.Fatalf("through a frozen network: %v, %v", f, err)
	}
	network.Restore()
	c.Expect(packet.PINGRESP)
	network.Refuse()
	c.ExpectClose()
	// The reset may come so soon that the dial itself fails.
	if refused, err := probe.Dial(t.Context(), network.Addr()); err == nil {
		defer refused.Close()
		if _, err := refused.Connect(probe.Clean(packet.V311, "c")); !errors.Is(err, probe.ErrClosed) {
			t.Fatalf("while refusing: %v", err)
		}
	}
	network.Restore()
	Connect(t, network.Addr(), probe.Clean(packet.V311, "c")).Ping()
}

func TestWallRestartsReloadsAndAudits(t *testing.T) {
	t.Parallel()
	broker := StartLenient(t, lenient.Options{})
	wall := StartWall(t, broker.Addr(), "")
	wall.Kill()
	wall.Start()
	wall.Reload(wall.Config(broker.Addr(), "[validation]\nmode = 'observe'"))
	Connect(t, wall.Addr, probe.Clean(packet.V311, "c")).SendHex("80 06 00 01 00 01 74 00")
	if record := wall.WaitAudit(Record{"client_id": "c"}); record["action"] != "log" || record["offset"] != "0" {
		t.Errorf("got %v", record)
	}
	wall.Stop()
}
