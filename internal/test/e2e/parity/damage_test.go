package parity_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/embedded"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// damage overwrites a session's record in the embedded store of a stopped node.
func damage(t *testing.T, n *node, clientID string) {
	t.Helper()
	db, err := embedded.Open(filepath.Join(n.Dir, "data", "store"), embedded.Options{MustExist: true})
	testbed.Must(t, err)
	defer func() { testbed.Must(t, db.Close()) }()
	session, err := db.Acquire(t.Context(), clientID)
	testbed.Must(t, err)
	garbage := store.Change{Table: store.State, Key: row.Record.Key(0), Value: []byte("not a record")}
	_, err = db.Commit(t.Context(), []store.Write{{Claim: session.Claim, Changes: []store.Change{garbage}}})
	testbed.Must(t, err)
}

func TestNodeStartsWithADamagedSessionThatCanBeListedAndPurged(t *testing.T) {
	t.Parallel()
	broker := startMosquitto(t, "")
	wall := startNode(t, broker.Addr, "")
	broken, sound := probe.Persistent(packet.V311, "broken"), probe.Persistent(packet.V311, "sound")
	testbed.Connect(t, wall.Addr, broken).Raw.Disconnect()
	subscriber(t, wall.Addr, sound, "cmd").Raw.Disconnect()
	publish(t, broker.Addr, "cmd", "backlog")
	wall.waitBacklog("sound")
	wall.Stop()
	damage(t, wall, "broken")

	wall.Start()

	testbed.Resume(t, wall.Addr, sound).Receive("backlog")
	wall.WaitAudit(testbed.Record{"rule": "session.damaged", "client_id": "broken"})
	refusal(t, wall.Addr, broken)
	list := wall.Do("sessions", "list")
	if !slices.ContainsFunc(strings.Split(list, "\n"), func(line string) bool {
		return strings.Contains(line, "broken") && strings.Contains(line, "damaged")
	}) {
		t.Errorf("the session is not listed as damaged:\n%s", list)
	}

	wall.Do("sessions", "purge", "broken")
	if testbed.Connect(t, wall.Addr, broken).Connack.SessionPresent {
		t.Error("the purged session is still present")
	}
}
