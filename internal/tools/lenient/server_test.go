package lenient_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestPahoSessionAcrossRestarts(t *testing.T) {
	for name, version := range probe.Versions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := testbed.StartLenient(t, lenient.Options{Users: map[string]string{"ann": "secret"}})
			options := testbed.PahoOptions{Version: uint8(version), ClientID: "device", Username: "ann", Password: "wrong", Persistent: true}
			if _, err := testbed.TryPaho(t, broker.Addr(), options); err == nil {
				t.Fatal("a wrong password was accepted")
			}
			options.Password = "secret"
			device := testbed.ConnectPaho(t, broker.Addr(), options)
			device.Subscribe("t", 2)
			device.Publish("t", 1, "live")
			device.Expect("live")
			testbed.Eventually(t, "the PUBACK", func() bool { return broker.Session("device").Inflight == 0 })
			device.Disconnect()
			testbed.Eventually(t, "the device to leave", func() bool { return !broker.Session("device").Connected })
			broker.Inject(probe.Message("t", 2, "queued"))

			testbed.Must(t, broker.Restart(true))
			testbed.ConnectPaho(t, broker.Addr(), options).Expect("queued")
			testbed.Must(t, broker.Restart(false))
			if testbed.ConnectPaho(t, broker.Addr(), options).SessionPresent {
				t.Error("the session survived a restart without state")
			}
		})
	}
}

func TestDiesOfAPlainCloseOnly(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{DieOnBrokenPipe: true, Latency: time.Millisecond}})
	publishAndLeave := func(leave func(*probe.Client)) {
		c, err := probe.Dial(t.Context(), broker.Addr())
		if err != nil {
			return
		}
		defer leave(c)
		if _, err := c.Connect(probe.Clean(packet.V311, "c")); err == nil {
			_ = c.SendRaw(testbed.Hex(t, "3206000174000161 3206000174000262 e000"))
		}
	}
	if publishAndLeave((*probe.Client).Drop); !broker.Running() {
		t.Fatal("it died of a half-close")
	}
	testbed.Eventually(t, "its death", func() bool {
		publishAndLeave((*probe.Client).Close)
		return !broker.Running()
	})
}

func TestStalledSubscriberIsDropped(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{})
	testbed.Connect(t, broker.Addr(), probe.Clean(packet.V311, "stalled")).Subscribe(0, "t")
	broker.Change(func(o *lenient.Options) { o.StallOnSlowRead = 50 * time.Millisecond })
	large := probe.Message("t", 0, strings.Repeat("x", 1<<20))
	testbed.Eventually(t, "the drop", func() bool {
		broker.Inject(large)
		return !broker.Session("stalled").Connected
	})
}

func TestConnectOvertakesWaitingFrames(t *testing.T) {
	t.Parallel()
	broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{ConnectOvertakes: 20 * time.Millisecond}})
	testbed.Eventually(t, "a publish to be overtaken", func() bool {
		before := len(broker.Routed())
		older := testbed.Connect(t, broker.Addr(), probe.Clean(packet.V311, "c"))
		older.Publish("t", 0, "overtaken")
		newer := testbed.Connect(t, broker.Addr(), probe.Clean(packet.V311, "c"))
		older.ExpectClose()
		newer.Publish("t", 1, "handled")
		return len(broker.Routed()) == before+1
	})
}
