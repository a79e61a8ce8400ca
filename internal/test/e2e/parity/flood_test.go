package parity_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A default mosquitto keeps 1,000 messages for a subscriber, and silently drops the rest.
func TestReplayDoesNotOverflowAHeldSubscriber(t *testing.T) {
	eachVersion(t, func(t *testing.T, v packet.Version) {
		broker := startMosquitto(t, "")
		wall := startNode(t, broker.Addr, "")
		reader := subscriber(t, wall.Addr, probe.Persistent(v, "reader"), "data")
		devices := map[string]*testbed.Client{}
		for _, id := range numbered("device", 20) {
			devices[id] = testbed.Connect(t, wall.Addr, probe.Persistent(v, id))
		}

		broker.Stop()
		wall.waitLinksUp(0)
		var sent []string
		for id, device := range devices {
			payloads := numbered(id+"/", 500)
			burst(t, device, "data", payloads)
			sent = append(sent, payloads...)
		}
		broker.Start()

		receiveAll(t, reader, sent...)
	})
}

// latency is a tap that holds each piece of a stream up for that long.
type latency time.Duration

func (l latency) Write(data []byte) (int, error) {
	time.Sleep(time.Duration(l))
	return len(data), nil
}

// On loopback and a fast disk, a link can keep up with the burst by luck. Latency rules that out.
func TestRelayedBurstDoesNotOverflowAHeldSubscriber(t *testing.T) {
	networks := map[string]latency{"near": 0, "far": latency(2 * time.Millisecond)}
	eachCase(t, networks, func(t *testing.T, publisherVersion packet.Version, delay latency) {
		network, err := rig.Forward(startMosquitto(t, "").Addr, func() (io.Writer, io.Writer, func()) { return delay, delay, func() {} })
		testbed.Must(t, err)
		t.Cleanup(network.Close)
		wall := startNode(t, network.Addr(), "")
		reader := subscriber(t, wall.Addr, probe.Persistent(packet.V311, "reader"), "data")
		sent := numbered("", 5000)
		burst(t, testbed.Connect(t, wall.Addr, probe.Clean(publisherVersion, "publisher")), "data", sent)
		receiveAll(t, reader, sent...)
	})
}

func TestReplayRateSlowsTheBacklogOnly(t *testing.T) {
	t.Parallel()
	const rate, deviceCount = 100, 3
	broker := testbed.StartLenient(t, lenient.Options{})
	wall := startNode(t, broker.Addr(), fmt.Sprint("replay_rate = ", rate))
	var devices []*testbed.Client
	for _, id := range numbered("device", deviceCount) {
		devices = append(devices, testbed.Connect(t, wall.Addr, probe.Persistent(packet.V311, id)))
	}
	state := broker.Stop()
	wall.waitLinksUp(0)
	for _, device := range devices {
		burst(t, device, "backlog", numbered("", rate))
	}

	// The clock starts before the first message, so a slow machine can only lengthen the time.
	beforeFirst := time.Now()
	testbed.Must(t, broker.Start(state))
	testbed.Eventually(t, "the whole backlog", func() bool {
		now, count := time.Now(), len(routed(broker, "backlog"))
		if count == 0 {
			beforeFirst = now
		}
		return count >= deviceCount*rate
	})
	// The rate is for the whole upstream, and one second's worth may go at once.
	if took, least := time.Since(beforeFirst), (deviceCount-1)*time.Second*9/10; took < least {
		t.Errorf("the replay took %s, want at least %s", took, least)
	}

	// At the replay rate these would outlast the wait.
	live := numbered("", 2*rate*int(testbed.Patience/time.Second))
	wall.waitReplayed(deviceCount)
	burst(t, devices[0], "live", live)
	testbed.WaitRouted(t, broker, "live", live...)
}
