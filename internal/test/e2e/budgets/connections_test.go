package budgets_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestConnectedClientsComeBeforeSleepersEvenAfterARestart(t *testing.T) {
	n := startNode(t, "", testbed.Need(t, "prlimit"), "--nofile=256")
	const forLinks = 168 // 256, less a quarter, less an eighth of that
	linksUp := func() int { return int(n.metric(`mqttwall_links{state="up"`)) }
	sleepers := n.sleepers(300)
	n.WaitAudit(testbed.Record{"rule": "budget.files", "client_id": "sleeper-0"})
	n.Restart()
	n.await("links to take their share", func() bool {
		return linksUp() == forLinks && n.metric(`mqttwall_paused_links{reason="shed"`) == float64(len(sleepers)-forLinks)
	})

	served := n.bystanders()
	var newcomers []*testbed.Client
	for i := range 80 {
		newcomers = append(newcomers, testbed.Connect(t, n.Addr, probe.Clean(packet.V311, fmt.Sprint("newcomer-", i))))
	}
	served()
	if open := n.metric("process_open_fds"); open > 240 {
		t.Errorf("%.0f files are open", open)
	}
	for _, client := range newcomers {
		client.Raw.Disconnect()
	}
	n.await("links to come back", func() bool { return linksUp() > forLinks*3/4 })
}

func TestSilentConnectionsMakeWayForALogin(t *testing.T) {
	n := startNode(t, "[limits]\nmax_pending_logins = 4\nconnect_timeout = '1h'")
	served := n.bystanders()
	for range 4 {
		n.dial()
	}
	n.await("them to be accepted", func() bool { return n.used("pending_logins") == 4 })
	served()
	testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "newcomer")).Ping()
	n.WaitAudit(testbed.Record{"rule": "budget.logins", "action": "close"})
	n.await("three to stay", func() bool { return n.used("pending_logins") == 3 })
}

func TestAnIdentityHasALimitOnItsSessions(t *testing.T) {
	n := startNode(t, "[sessions]\nmax_per_identity = 2")
	connect := func(id, user string) *testbed.Client {
		return testbed.Connect(t, n.Addr, probe.Login(probe.Persistent(packet.V311, id), user, "secret"))
	}
	for _, id := range []string{"a", "b", "c"} {
		connect(id, "ann").Raw.Disconnect()
	}
	connect("d", "bob")
	n.WaitAudit(testbed.Record{"rule": "budget.identity", "client_id": "c"})
	n.Restart()
	if !connect("a", "ann").Connack.SessionPresent {
		t.Error("a session within the limit is gone")
	}
	connect("e", "ann").Ping()
	n.WaitAudit(testbed.Record{"rule": "budget.identity", "client_id": "e"})

	n.Do("sessions", "purge", "b")
	n.await("the purged session to be gone", func() bool { return n.used("sessions_per_identity") == 1 })
	connect("f", "ann")
	if held := n.metric("mqttwall_sessions{"); held != 3 || n.used("sessions_per_identity") != 2 {
		t.Errorf("%.0f sessions are held", held)
	}
}

func TestDeadLettersHaveATotalLimit(t *testing.T) {
	const limit = 100 << 10
	// A message that the upstream cannot take any more when its turn comes is a dead letter.
	n := startNode(t, fmt.Sprintf("[sessions]\nmax_dead_letter_bytes = '%dB'", limit))
	device := testbed.Connect(t, n.Addr, probe.Persistent(packet.V311, "device"))
	n.broker.Stop()
	for range 50 {
		device.Publish("up", 1, string(make([]byte, 10<<10)))
	}
	n.Reload(n.config(fmt.Sprintf("max_packet_size = '1KiB'\n[sessions]\nmax_dead_letter_bytes = '%dB'", limit)))
	n.broker.Start()
	n.WaitAudit(testbed.Record{"rule": "budget.dead_letters", "client_id": "device"})
	n.await("the total to be within the limit", func() bool {
		used := n.used("dead_letter_bytes")
		return n.queued() == 0 && used > 0 && used <= limit
	})
}
