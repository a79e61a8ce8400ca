package parity_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A broker that discards a message for its size may never free that place in its window of 20.
func TestOversizedMessagesAreAuditedAndStopNothing(t *testing.T) {
	brokers := map[string]func(*testing.T) string{
		"mosquitto": func(t *testing.T) string { return startMosquitto(t, "").Addr },
		"lenient": func(t *testing.T) string {
			return testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{Window: 20, OversizeLeaksWindow: true}}).Addr()
		},
	}
	eachCase(t, brokers, func(t *testing.T, v packet.Version, start func(*testing.T) string) {
		broker := start(t)
		wall := startNode(t, broker, `max_packet_size = "4KiB"`)
		device := subscriber(t, wall.Addr, probe.Persistent(v, "device"), "cmd")

		publish(t, broker, "cmd", append(slices.Repeat([]string{strings.Repeat("x", 5000)}, 25), "small")...)

		device.Receive("small")
		testbed.Eventually(t, "25 audited drops", func() bool {
			return wall.audited(testbed.Record{"event": "dropped", "rule": "message.over_limit"}) == 25
		})
	})
}

func TestSharedSubscriptionGivesNoJobToAWorkerThatLeft(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := testbed.StartLenient(t, lenient.Options{Faults: lenient.Faults{ShareAmongConnected: true}})
		wall := startNode(t, broker.Addr(), "")
		leaving := subscriber(t, wall.Addr, probe.Persistent(v, "leaving"), "$share/g/jobs")
		staying := subscriber(t, wall.Addr, probe.Persistent(v, "staying"), "$share/g/jobs")

		leaving.Raw.Disconnect()
		if !rig.Poll(t.Context(), func() bool { return !broker.Session("leaving").Connected }) {
			t.Error("the broker still takes the worker that left for connected")
		}
		jobs := numbered("job", 20)
		publish(t, broker.Addr(), "jobs", jobs...)
		receiveAll(t, staying, jobs...)

		// A worker that returns has its turn again, without subscribing.
		returned := testbed.Resume(t, wall.Addr, probe.Persistent(v, "leaving"))
		wall.waitLinksUp(2)
		publish(t, broker.Addr(), "jobs", "next", "next")
		returned.Receive("next")
		staying.Receive("next")
	})
}
