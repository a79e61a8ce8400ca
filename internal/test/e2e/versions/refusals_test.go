package versions_test

import (
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestHoldNoneTranslatesNothing(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"for all":   "[sessions]\nhold = \"none\"",
		"on a rule": "[[rule]]\nclient_ids = [\"new\"]\nhold = \"none\"",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, lenient.Options{}, only311+config)
			s.connect(probe.Persistent(packet.V5, "new"))
			if connects := s.broker.Received(packet.CONNECT); len(connects) != 1 || connects[0].Connect.Version != packet.V5 {
				t.Fatalf("the broker got %v, want the client's own CONNECT", connects)
			}
		})
	}
}

func TestAClientThatCannotBeHeldIsToldWhy(t *testing.T) {
	t.Parallel()
	s := newScene(t, lenient.Options{}, only311+"max_links = 1")
	enhanced := probe.Clean(packet.V5, "scram")
	enhanced.Properties = enhanced.Properties.WithBytes(packet.AuthenticationMethod, []byte("SCRAM-SHA-1"))
	s.expectRefusal(enhanced, packet.BadAuthenticationMethod)
	s.WaitAudit(testbed.Record{"rule": "session.untranslatable", "client_id": "scram"})

	s.connect(probe.Clean(packet.V5, "first"))
	s.expectRefusal(probe.Clean(packet.V5, "second"), packet.QuotaExceeded)
	s.WaitAudit(testbed.Record{"rule": "session.untranslatable", "client_id": "second"})
	s.connect(probe.Persistent(packet.V311, "relayed"))
}

func TestABrokerThatLacksAVersionIsReportedAsThat(t *testing.T) {
	t.Parallel()
	bridge := func(v packet.Version, id string) packet.Connect {
		connect := probe.Persistent(v, id)
		connect.Bridge = true
		return connect
	}
	cleanBridge := bridge(packet.V311, "device")
	cleanBridge.CleanStart = true
	for name, row := range map[string]struct {
		faults  lenient.Faults
		connect packet.Connect
	}{
		"hangs up on relayed 3.1":      {lenient.Faults{No31: true}, probe.Clean(packet.V31, "device")},
		"hangs up on held 3.1":         {lenient.Faults{No31: true}, probe.Persistent(packet.V31, "device")},
		"hangs up on relayed 5.0":      {lenient.Faults{HangUpOn5: true}, probe.Clean(packet.V5, "device")},
		"hangs up on held 5.0":         {lenient.Faults{HangUpOn5: true}, probe.Persistent(packet.V5, "device")},
		"misreads relayed 5.0":         {lenient.Faults{Misreads5: true}, probe.Clean(packet.V5, "device")},
		"misreads held 5.0":            {lenient.Faults{Misreads5: true}, probe.Persistent(packet.V5, "device")},
		"refuses held 5.0":             {lenient.Faults{No5: true}, probe.Persistent(packet.V5, "device")},
		"hangs up on a relayed bridge": {lenient.Faults{NoBridges: true}, cleanBridge},
		"hangs up on a held bridge":    {lenient.Faults{NoBridges: true}, bridge(packet.V311, "device")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, lenient.Options{Faults: row.faults}, "")
			s.expectRefusal(row.connect, packet.UnsupportedProtocolVersion)
			if record := s.WaitAudit(testbed.Record{"rule": "upstream.version"}); !strings.Contains(record["detail"], "set versions") {
				t.Errorf("the record %v does not name the setting", record)
			}
			s.Reload(s.config(only311))
			s.connect(row.connect).Ping()
		})
	}
}

func TestARefusalOfTheVersionIsRelayedAndNamesTheSetting(t *testing.T) {
	t.Parallel()
	s := newScene(t, lenient.Options{Faults: lenient.Faults{No311: true}}, "")
	s.expectRefusal(probe.Clean(packet.V311, "device"), packet.UnsupportedProtocolVersion)
	if record := s.WaitAudit(testbed.Record{"rule": "broker.login"}); !strings.Contains(record["detail"], "set versions") {
		t.Errorf("the record %v does not name the setting", record)
	}
}

func TestAFullBrokerIsNotBlamedOnTheVersion(t *testing.T) {
	t.Parallel()
	s := newScene(t, lenient.Options{Faults: lenient.Faults{MaxClients: 1}}, "health_interval = \"1h\"")
	testbed.Eventually(t, "room for the only client", func() bool {
		_, err := testbed.Dial(t, s.broker.Addr()).Raw.Connect(probe.Clean(packet.V311, "office"))
		return err == nil
	})
	s.expectRefusal(probe.Persistent(packet.V5, "device"), packet.ServerUnavailable)
	s.WaitAudit(testbed.Record{"rule": "session.unverified"})
}

func TestASessionOutlivesItsBrokersLossOfAVersion(t *testing.T) {
	t.Parallel()
	s := newScene(t, lenient.Options{}, "")
	device := s.connect(probe.Persistent(packet.V5, "device"))
	device.Subscribe(1, "down")
	s.broker.Change(func(o *lenient.Options) { o.No5 = true })
	testbed.Must(t, s.broker.Restart(false))
	s.WaitAudit(testbed.Record{"rule": "link.version"})
	device.Publish("up", 1, "kept")
	device.Raw.Disconnect()

	s.Reload(s.config(only311))
	testbed.WaitRouted(t, s.broker, "up", "kept")
	s.office(packet.V311).Publish("down", 1, "command")
	testbed.Resume(t, s.Addr, probe.Persistent(packet.V5, "device")).Receive("command")
}
