package sessions_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The firmware is long enough to be stored once for all queues, and the notice is not.
var firmware = "firmware " + strings.Join(numbers(100), ",")

const notice = "reboot"

// Of the sleepers, "done" has had both messages, and "midway" has the firmware in flight.
var sleepers = []string{"done", "midway", "asleep-1", "asleep-2"}

func sleeper(clientID string) packet.Connect {
	return probe.Login(probe.Persistent(packet.V311, clientID), "ann", password)
}

func writeSleepers(t *testing.T, broker *lenient.Server, wall *testbed.Wall, admin *api.Caller) {
	for _, id := range sleepers {
		device := testbed.Connect(t, wall.Addr, sleeper(id))
		device.Subscribe(1, "fleet/#")
		device.Raw.Disconnect()
	}
	broker.Inject(probe.Message("fleet/all", 1, firmware))
	broker.Inject(probe.Message("fleet/all", 1, notice))
	for _, id := range sleepers {
		waitQueued(t, admin, id, 2)
	}
	done := testbed.Resume(t, wall.Addr, sleeper("done"))
	done.Receive(firmware, notice)
	done.Raw.Disconnect()
	waitQueued(t, admin, "done", 0)
	midway := testbed.Resume(t, wall.Addr, sleeper("midway"))
	midway.Peek(firmware)
	midway.Raw.Disconnect()
}

func (s sample) drainSleepers(t *testing.T, broker *lenient.Server, wall *testbed.Wall, admin *api.Caller) {
	if backup := backupOf(t, admin); strings.Count(backup, firmware) != 1 || !strings.HasPrefix(backup, fmt.Sprintf("mqttwall backup\n%c", s.format)) {
		t.Errorf("a backup begins with %.17q, and has the firmware %d times", backup, strings.Count(backup, firmware))
	}
	broker.Inject(probe.Message("fleet/all", 1, "live"))
	for _, id := range sleepers {
		device := testbed.Resume(t, wall.Addr, sleeper(id))
		if id != "done" {
			p := device.Peek(firmware)
			if string(p.Topic) != "fleet/all" || p.QoS != 1 || id == "midway" && !p.Dup {
				t.Errorf("%s got %+v", id, p)
			}
			testbed.Must(t, device.Raw.Acknowledge(p))
			device.Receive(notice)
		}
		device.Receive("live")
		requireNoMessage(t, device)
	}
	testbed.Eventually(t, "the firmware's room to be given back", func() bool { return !strings.Contains(backupOf(t, admin), firmware) })
}

// backupOf returns every row of a running node's store, once.
func backupOf(t *testing.T, admin *api.Caller) string {
	var backup strings.Builder
	testbed.Must(t, admin.Stream(t.Context(), "backup", nil, &backup))
	return backup.String()
}
