package operate_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		testbed.Must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

func TestAnyClientIDIsPagedAndStaysText(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	ids := []string{"\x1b[2J\n\u009b\u202e", "*", "../..", "a b+c&d=%2F#?", "a/b", "z"}
	for i, id := range ids {
		n.park(persistent(id), fmt.Sprint("t", i), "m")
		testbed.Connect(t, n.Addr, probe.Clean(packet.V311, "live"+id))
	}
	for _, limit := range []string{"1", "4", "6"} {
		var sessions, clients []string
		for _, s := range list[api.Session](n, "sessions", url.Values{"limit": {limit}}) {
			sessions = append(sessions, s.Exact())
		}
		for _, c := range list[api.Client](n, "clients", url.Values{"limit": {limit}, "match": {"live*"}}) {
			clients = append(clients, strings.TrimPrefix(c.Exact(), "live"))
		}
		if !slices.Equal(sessions, ids) || !slices.Equal(clients, ids) {
			t.Errorf("pages of %s gave %q and %q", limit, sessions, clients)
		}
	}
	if got := list[api.Session](n, "sessions", url.Values{"limit": {"1"}, "match": {"a*"}}); len(got) != 2 {
		t.Errorf("a filter found %+v", got)
	}
	for _, args := range [][]string{{"sessions"}, {"sessions", "--json"}, {"clients"}, {"sessions", "inspect", ids[0]}, {"sessions", "export", ids[0]}} {
		if out := n.run(args...); strings.ContainsAny(out, "\x1b\u009b\u202e") || !strings.Contains(out, `[2J\n`) {
			t.Errorf("%q printed %q", args, out)
		}
	}
	for i, id := range ids {
		call[api.Done](n, http.MethodPost, "sessions/purge", byID(id))
		testbed.Eventually(t, "exactly that session to end", func() bool { return len(list[api.Session](n, "sessions", nil)) == len(ids)-i-1 })
	}
	n.WaitAudit(testbed.Record{"event": "admin", "action": "purge", "client_id": "a/b"})
}

func TestKickEndsOneConnection(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	bystander := testbed.Connect(t, n.Addr, probe.Clean(packet.V311, ""))
	for _, connect := range []packet.Connect{probe.Clean(packet.V5, "relayed"), probe.Persistent(packet.V5, "held")} {
		client := testbed.Connect(t, n.Addr, connect)
		n.run("clients", "kick", string(connect.ClientID))
		if code := client.Expect(packet.DISCONNECT).Disconnect.Code; code != packet.AdministrativeAction {
			t.Errorf("%s was told %v", connect.ClientID, code)
		}
		n.WaitAudit(testbed.Record{"event": "admin", "action": "kick", "client_id": string(connect.ClientID)})
	}
	bystander.Ping()
	n.run("clients", "kick", "--serial", fmt.Sprint(list[api.Client](n, "clients", nil)[0].Serial))
	bystander.ExpectClose()
}

func TestExportHasBothQueues(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	var want []string
	for i := range 300 {
		want = append(want, fmt.Sprint("\x00\xff", i))
	}
	n.park(persistent("meter"), "down", want...)
	n.broker.Stop()
	n.awaitSession("meter", "the outage", func(s api.Session) bool { return s.Link == "down" })
	device := testbed.Connect(t, n.Addr, persistent("meter"))
	device.Publish("up", 1, "")

	var got []string
	for _, m := range decodeLines[api.Message](t, n.run("sessions", "export", "meter")) {
		got = append(got, m.Queue+" "+m.Topic+" "+string(m.Payload))
	}
	device.Receive(want...)
	for i := range want {
		want[i] = "to_device down " + want[i]
	}
	if !slices.Equal(got, append(want, "to_broker up ")) {
		t.Errorf("exported %q", got)
	}
}

func TestReassignMovesTheBacklog(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	former, heir := probe.Login(persistent("meter"), "ann", "a"), probe.Login(persistent("meter"), "bob", "b")
	n.park(former, "t", "kept")
	if n.admits(heir) {
		t.Fatal("another user was let in")
	}
	n.run("sessions", "reassign", "meter", "--username", "bob")
	n.WaitAudit(testbed.Record{"event": "admin", "action": "reassign", "client_id": "meter"})
	if n.admits(former) {
		t.Error("the former owner was let in")
	}
	testbed.Connect(t, n.Addr, heir).Receive("kept")
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	n.broker.Change(func(o *lenient.Options) { o.RefusePublish = []string{"up"} })
	for _, id := range []string{"gone", "meter"} {
		testbed.Connect(t, n.Addr, probe.Persistent(packet.V5, id)).Publish("up", 1, id+" 1", id+" 2", id+" 3")
	}
	var letters []api.DeadLetter
	awaitLetters := func(count int) {
		testbed.Eventually(t, fmt.Sprint(count, " dead letters"), func() bool {
			letters = list[api.DeadLetter](n, "dead-letters", url.Values{"limit": {"2"}})
			return len(letters) == count
		})
	}
	awaitLetters(6)
	wantMatch(t, n.run("dead-letters", "list"), `^\d+-\d+ +meter +up +1 +7 +broker.refused `)
	exported := decodeLines[api.ExportedLetter](t, n.run("dead-letters", "export", "--match", "meter"))
	if len(exported) != 3 || string(exported[2].Payload) != "meter 3" || packet.Code(exported[2].Code) != packet.NotAuthorized {
		t.Fatalf("exported %+v", exported)
	}
	// Refused again, they come back under new ids.
	wantMatch(t, n.run("dead-letters", "retry", "--match", "meter"), `^Queued 3\.$`)
	awaitLetters(6)

	n.run("sessions", "purge", "gone")
	testbed.Eventually(t, "the purge", func() bool { return len(list[api.Session](n, "sessions", nil)) == 1 })
	n.broker.Change(func(o *lenient.Options) { o.RefusePublish = nil })
	stdout, stderr, err := n.try("dead-letters", "retry", "--match", "*")
	if err == nil {
		t.Error("letters without a session were retried")
	}
	wantMatch(t, stderr+stdout, `(?s)gone: .*must connect first.*Queued 3`)
	testbed.Eventually(t, "the retried messages, in order", func() bool {
		var payloads []string
		for _, m := range n.broker.Routed() {
			payloads = append(payloads, string(m.Payload))
		}
		return slices.Equal(payloads, []string{"meter 1", "meter 2", "meter 3"})
	})

	awaitLetters(3)
	n.run("dead-letters", "delete", letters[0].ID, letters[2].ID)
	if kept := letters[1].ID; len(list[api.DeadLetter](n, "dead-letters", nil)) != 1 || !strings.Contains(n.run("dead-letters"), kept) {
		t.Errorf("%s alone should remain", kept)
	}
	n.WaitAudit(testbed.Record{"event": "admin", "action": "retry_dead_letter", "client_id": "meter"})
	n.WaitAudit(testbed.Record{"event": "admin", "action": "delete_dead_letter", "client_id": "gone"})
}

func TestBackupRestoresQueuesBlocksAndKey(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	broker.Change(func(o *lenient.Options) { o.Users = map[string]string{"ann": "secret"} })
	n := startNode(t, broker, "")
	meter := probe.Login(persistent("meter"), "ann", "secret")
	n.park(meter, "t", "one", "two")
	n.run("blocks", "add", "client_id", "stolen")
	n.run("backup", "saved")
	wantPrivate(t, filepath.Join(n.Dir, "saved"))
	n.WaitAudit(testbed.Record{"event": "admin", "action": "backup"})

	n.Kill()
	testbed.Eventually(t, "the link to end", func() bool { return !broker.Session("meter").Connected })
	testbed.Must(t, os.RemoveAll(filepath.Join(n.Dir, "data")))
	n.run("store", "restore", "--config", n.ConfigPath, "saved")
	n.start()
	// Only the restored key opens the password with which the link logs in.
	n.awaitSession("meter", "the link", func(s api.Session) bool { return s.Link == "up" })
	broker.Inject(probe.Message("t", 1, "three"))
	testbed.Connect(t, n.Addr, meter).Receive("one", "two", "three")
	if n.admits(probe.Login(persistent("stolen"), "ann", "secret")) {
		t.Error("the block was lost")
	}
}
