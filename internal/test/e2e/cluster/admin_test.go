package cluster_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestOperating(t *testing.T) {
	scenarios(t, map[string]func(*testing.T, *scene){
		"any node shows and blocks the sessions of all":          viewsAndBlocks,
		"a damaged session holds up no other, and can be purged": damagedSession,
		"any node moves the sessions of all to another upstream": movesToAnotherUpstream,
		"any node has a client's history on all, dead or alive":  historyCoversAllNodes,
	})
}

// withAdmin starts a stopped node with an admin server.
func (s *scene) withAdmin(n *node) *api.Caller {
	s.t.Helper()
	config, err := os.ReadFile(n.ConfigPath)
	testbed.Must(s.t, err)
	addr := testbed.Addr(s.t)
	n.Configure(fmt.Sprintf("%s[admin]\nlisten = %q\n", config, addr))
	n.Listens = append(n.Listens, addr)
	n.Start()
	token, err := api.ReadToken(filepath.Join(n.Dir, "data", "admin.token"))
	testbed.Must(s.t, err)
	return api.NewCaller("http://"+addr, token, nil)
}

func (s *scene) post(admin *api.Caller, path string, params url.Values) {
	s.t.Helper()
	_, err := api.Call[struct{}](s.t.Context(), admin, "POST", path, params)
	testbed.Must(s.t, err)
}

func (s *scene) wantSessions(admin *api.Caller, want ...string) {
	s.t.Helper()
	sessions, err := api.List[api.Session](s.t.Context(), admin, "sessions", nil)
	testbed.Must(s.t, err)
	var got []string
	for _, view := range sessions {
		node, _, _ := strings.Cut(view.Node, "#")
		got = append(got, fmt.Sprintf("%s %s on %s with %d", view.ClientID, view.Device, node, view.ToDevice.Messages))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the sessions are %q, want %q", got, want)
	}
}

func viewsAndBlocks(t *testing.T, s *scene) {
	a, b, c := s.start(longLease, "")
	c.Stop()
	admin := s.withAdmin(c)
	stolen := s.subscribe(a.Addr, held(packet.V5, "stolen"))
	s.subscribe(b.Addr, held(packet.V311, "sleeper")).Raw.Disconnect()
	s.queue("sleeper", 1, numbers(3)...)
	s.wantSessions(admin, "sleeper away on node1 with 3", "stolen connected on node0 with 0")
	if status := c.Do("status"); !regexp.MustCompile(`(?m)^node +node2#\w+, on PostgreSQL$`).MatchString(status) {
		t.Errorf("status does not name the node:\n%s", status)
	}

	s.post(admin, "blocks/add", url.Values{"kind": {"client_id"}, "value": {"stolen"}})
	s.wantGoodbye(stolen, packet.NotAuthorized)
	testbed.Eventually(t, "the end of its link", func() bool { return !s.broker.Session("stolen").Connected })
	b.Restart() // so as not to wait for its next look at the blocks
	for _, n := range s.nodes {
		s.wantRefusal(n.Addr, held(packet.V311, "stolen"), packet.NotAuthorized)
	}
}

func damagedSession(_ *testing.T, s *scene) {
	a, b, c := s.start(longLease, "")
	s.subscribe(a.Addr, held(packet.V311, "broken")).Raw.Disconnect()
	s.subscribe(a.Addr, held(packet.V311, "sound")).Raw.Disconnect()
	b.Stop()
	c.Stop()
	a.Stop()
	s.query(`UPDATE mqttwall_rows SET value = 'junk' WHERE session = (SELECT id FROM mqttwall_sessions WHERE client_id = 'broken')`)
	s.query(`DELETE FROM writers`)

	b.Start()
	b.WaitAudit(testbed.Record{"event": "session", "rule": "session.damaged", "client_id": "broken"})
	s.waitRelinked("sound")
	admin := s.withAdmin(c)
	s.wantRefusal(c.Addr, held(packet.V311, "broken"), packet.ServerUnavailable)
	c.WaitAudit(testbed.Record{"event": "denied", "rule": "session.damaged"})

	s.wantSessions(admin, "broken damaged on node1 with 0", "sound away on node1 with 0")
	s.post(admin, "sessions/purge", url.Values{"client_id": {"broken"}})
	s.subscribe(b.Addr, held(packet.V311, "broken"))
}

func movesToAnotherUpstream(t *testing.T, s *scene) {
	next := startBroker(t)
	a, b, c := s.start(longLease, fmt.Sprintf("name = 'main'\n[[upstream]]\nname = 'new'\nurl = 'mqtt://%s'\nprofile = 'wolfmqtt-2.0'", next.Addr()))
	c.Stop()
	admin := s.withAdmin(c)
	awake, asleep := held(packet.V5, "meter-awake"), held(packet.V311, "meter-asleep")
	connected := s.subscribe(a.Addr, awake)
	s.subscribe(b.Addr, asleep).Raw.Disconnect()
	s.queue("meter-asleep", 2, "from the old broker")
	s.subscribe(b.Addr, held(packet.V311, "stays"))

	s.post(admin, "sessions/move", url.Values{"match": {"meter-*"}, "to": {"new"}})
	connected.ExpectClose()
	// The move must be stored, since the sessions now change nodes again.
	c.Stop()
	awakeAgain, asleepAgain := testbed.Resume(t, b.Addr, awake), testbed.Resume(t, a.Addr, asleep)
	asleepAgain.Receive("from the old broker")
	for id, device := range map[string]*testbed.Client{"meter-awake": awakeAgain, "meter-asleep": asleepAgain} {
		device.Publish("readings/"+id, 1, "moved")
		testbed.WaitRouted(t, next, "readings/"+id, "moved")
		testbed.Eventually(t, "the subscription of "+id, func() bool { return len(next.Session(id).Filters) == 1 })
		next.Inject(probe.Message(id, 1, "from the new broker"))
		device.Receive("from the new broker")
		testbed.Eventually(t, "the end of the old link of "+id, func() bool { return !s.broker.Session(id).Connected })
	}
	if !s.broker.Session("stays").Connected || next.Session("stays").Connected {
		t.Error("a session that the pattern does not match has left its broker")
	}
}
