package budgets_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func largePublish(topic string) (payload string, frame []byte) {
	payload = strings.Repeat("x", 2<<20-100)
	message := probe.Message(topic, 1, payload)
	message.ID = 1
	return payload, message.Append(nil, packet.V311)
}

func TestUnfinishedFramesKeepNoLargeMessageOut(t *testing.T) {
	for path, connect := range paths {
		t.Run(path, func(t *testing.T) {
			n := startNode(t, smallBudget)
			served, receiver := n.bystanders(), n.atBroker()
			receiver.Subscribe(1, "large")
			payload, frame := largePublish("large")
			const fit, stalling = 4, 6
			for i := range stalling {
				client := testbed.Connect(t, n.Addr, connect(packet.V311, fmt.Sprint("stalls-", i)))
				go func() { _ = client.Raw.SendRaw(frame[:len(frame)-1]) }()
			}
			n.await("the others to wait", func() bool { return n.metric("mqttwall_memory_waiting") == stalling-fit })
			if status := n.Trouble(); !strings.Contains(status, "large packets wait for memory") {
				t.Errorf("status does not warn:\n%s", status)
			}
			served()

			testbed.Must(t, testbed.Connect(t, n.Addr, connect(packet.V311, "honest")).Raw.SendRaw(frame))
			receiver.Receive(payload)
			n.WaitAudit(testbed.Record{"rule": "budget.memory", "action": "slow", "client_id": "honest"})
			if closed := n.WaitAudit(testbed.Record{"rule": "budget.memory", "action": "close"}); !strings.HasPrefix(closed["client_id"], "stalls-") {
				t.Errorf("%v was closed", closed)
			}

			n.Reload(n.config(smallBudget + "frame_timeout = '1s'"))
			n.WaitAudit(testbed.Record{"rule": "frame_timeout", "action": "close"})
			n.await("all memory to be free", func() bool { return n.used("memory_bytes") == 0 })
			served()
		})
	}
}

func TestSubscribersThatReadLateAllGetALargeMessage(t *testing.T) {
	for path, connect := range paths {
		t.Run(path, func(t *testing.T) {
			n := startNode(t, smallBudget)
			served := n.bystanders()
			var subscribers []*testbed.Client
			for i := range 30 {
				subscribers = append(subscribers, testbed.Connect(t, n.Addr, connect(packet.V311, fmt.Sprint("subscriber-", i))))
				subscribers[i].Subscribe(1, "large")
			}
			payload, _ := largePublish("large")
			n.atBroker().Publish("large", 1, payload)
			served()
			n.receiveAll(subscribers, payload)
			n.await("all memory to be free", func() bool { return n.used("memory_bytes") == 0 })
		})
	}
}

func fanOut(n *node) (payloads []string) {
	for i := range 8 {
		payloads = append(payloads, strings.Repeat(fmt.Sprint(i), 64<<10))
	}
	n.atBroker().Publish("all", 1, payloads...)
	return payloads
}

func TestAFanOutOfFiveTimesTheBudgetIsAllDelivered(t *testing.T) {
	n := startNode(t, smallBudget)
	served, sleepers := n.bystanders(), n.sleepers(160)
	payloads := fanOut(n)
	served()
	n.dwindles("messages to store", func() int { return len(sleepers)*len(payloads) - n.queued() })
	n.await("no others to be queued", func() bool { return n.queued() == len(sleepers)*len(payloads) })
	for _, connect := range sleepers {
		device := testbed.Resume(t, n.Addr, connect)
		device.Receive(payloads...)
		device.Raw.Disconnect()
	}
}

func TestAFanOutStaysWithinTheTotalLimitAndSparesConnectedDevices(t *testing.T) {
	const limit = 8 << 20
	n := startNode(t, fmt.Sprintf("[sessions]\nmax_total_bytes = '%dB'", limit))
	served, sleepers := n.bystanders(), n.sleepers(60)
	payloads := fanOut(n)
	n.WaitAudit(testbed.Record{"rule": "store.full"})
	served()
	if status := n.Trouble(); !strings.Contains(status, "max_total_bytes") || !strings.Contains(status, "queued_bytes is nearly spent") {
		t.Errorf("status does not name the limit:\n%s", status)
	}
	if bytes := n.metric("mqttwall_queued_bytes"); bytes > limit || bytes < 0.9*limit {
		t.Errorf("%.0f bytes are queued", bytes)
	}
	var devices []*testbed.Client
	for _, connect := range sleepers {
		devices = append(devices, testbed.Resume(t, n.Addr, connect))
	}
	n.receiveAll(devices, payloads...)
}

func TestSessionsWithManyFiltersShareOneBudget(t *testing.T) {
	n := startNode(t, smallBudget)
	var filters []string
	for i := range 100 {
		filters = append(filters, fmt.Sprintf("%d/%s", i, strings.Repeat("x", 8<<10)))
	}
	granted := 0
	for i := range 5 {
		for _, code := range testbed.Connect(t, n.Addr, probe.Persistent(packet.V5, fmt.Sprint("greedy-", i))).Subscribe(1, filters...) {
			if code == 1 {
				granted++
			} else if code != packet.QuotaExceeded {
				t.Fatal("a filter got", code)
			}
		}
	}
	if used, limit := n.used("filter_bytes"), n.limit("filter_bytes"); granted < 300 || granted > 400 || used > limit {
		t.Errorf("%d filters were granted, and take %d of %d bytes", granted, used, limit)
	}
	n.WaitAudit(testbed.Record{"rule": "budget.filters", "client_id": "greedy-4"})
	n.bystanders()()
}

func TestTheBudgetSetsGosSoftLimit(t *testing.T) {
	n := startNode(t, "[limits]\nmemory_budget = '1GiB'")
	n.await("the soft limit", func() bool { return n.metric("go_gc_gomemlimit_bytes") == 768<<20 })
	n.Reload(n.config("[limits]\nmemory_budget = '2GiB'"))
	n.await("the new soft limit", func() bool { return n.metric("go_gc_gomemlimit_bytes") == 1536<<20 })
}

// The broker echoes each message ahead of its PUBACK, which is what frees the replayed one.
func TestAReplayThatFillsTheMemoryStillHearsTheBroker(t *testing.T) {
	n := startNode(t, smallBudget)
	sleepers, payload := make([]packet.Connect, 40), strings.Repeat("x", 900<<10)
	var devices []*testbed.Client
	for i := range sleepers {
		sleepers[i] = probe.Persistent(packet.V311, fmt.Sprint("device-", i))
		devices = append(devices, testbed.Connect(t, n.Addr, sleepers[i]))
		devices[i].Subscribe(1, fmt.Sprint("own/", i))
	}
	n.broker.Stop()
	for i, device := range devices {
		device.Publish(fmt.Sprint("own/", i), 1, payload)
		device.Raw.Disconnect()
	}
	n.broker.Start()
	n.dwindles("messages to replay", func() int { return int(n.metric(`mqttwall_queued_messages{to="broker"`)) })
	for _, connect := range sleepers {
		testbed.Resume(t, n.Addr, connect).Receive(payload)
	}
}

func TestAClientThatWaitsForMemoryOutlastsItsKeepAlive(t *testing.T) {
	for path, connect := range paths {
		t.Run(path, func(t *testing.T) {
			n := startNode(t, smallBudget)
			_, frame := largePublish("large")
			var modems []*testbed.Client
			sent := 0
			trickle := func() {
				for _, modem := range modems {
					testbed.Must(t, modem.Raw.SendRaw(frame[sent:sent+100]))
				}
				sent += 100
			}
			for i := range 4 {
				modems = append(modems, testbed.Connect(t, n.Addr, probe.Clean(packet.V311, fmt.Sprint("modem-", i))))
			}
			trickle()
			n.await("the modems to have the room", func() bool { return n.used("memory_bytes") > 3*len(frame) })

			// The broker's patience shows in a direct client with a longer keep-alive, which says nothing.
			hello, silent := connect(packet.V311, "waits"), probe.Clean(packet.V311, "silent")
			hello.KeepAlive, silent.KeepAlive = 2, 5
			client, witness := testbed.Connect(t, n.Addr, hello), testbed.Connect(t, n.broker.Addr, silent)
			go func() { _ = client.Raw.SendRaw(frame) }()
			timedOut := make(chan error, 1)
			go func() {
				_, err := witness.Raw.AwaitClose()
				timedOut <- err
			}()
			for tick := time.Tick(50 * time.Millisecond); len(timedOut) == 0; <-tick {
				trickle()
			}
			testbed.Must(t, <-timedOut)
			for _, modem := range modems {
				testbed.Must(t, modem.Raw.SendRaw(frame[sent:]))
				modem.Expect(packet.PUBACK)
			}
			client.Expect(packet.PUBACK)
		})
	}
}
