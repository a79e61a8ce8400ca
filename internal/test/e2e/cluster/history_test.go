package cluster_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func historyCoversAllNodes(t *testing.T, s *scene) {
	a, b := s.newNode(), s.newNode()
	a.Configure(a.Config(s.broker.Addr(), s.storeTable(a, longLease)))
	b.Configure(b.Config(s.broker.Addr(), s.storeTable(b, longLease)))
	s.withAdmin(a)
	admin := s.withAdmin(b)
	story := func(clientID string, want string) (events []timeline.Event) {
		t.Helper()
		testbed.Eventually(t, want, func() bool {
			history, err := api.Call[api.History](t.Context(), admin, "GET", "clients/history", url.Values{"client_id": {clientID}})
			testbed.Must(t, err)
			events = nil
			var got []string
			for _, e := range history.Events {
				if name, _, _ := strings.Cut(e.Node, "#"); e.Kind == timeline.Connected || e.Kind == timeline.Ended {
					events, got = append(events, e), append(got, fmt.Sprint(e.Kind, " on ", name))
				}
			}
			return strings.Join(got, ", ") == want
		})
		return events
	}
	wantState := func(want string) {
		t.Helper()
		found, err := api.Call[api.Search](t.Context(), admin, "GET", "clients/search", url.Values{"q": {"RELAY"}})
		if err != nil || len(found.Items) != 1 || found.Items[0].State != want || !strings.HasPrefix(found.Items[0].Node, a.name) {
			t.Fatalf("found %+v (error: %v), want it %s", found, err, want)
		}
	}

	held := probe.Login(probe.Persistent(packet.V311, "meter"), user, password)
	first := testbed.Connect(t, a.Addr, held)
	testbed.Connect(t, b.Addr, held)
	first.ExpectClose()
	if events := story("meter", "connected on node0, ended on node0, connected on node1"); events[1].TakenOverBy != events[2].Remote {
		t.Errorf("the takeover does not name the other address: %+v", events)
	}

	testbed.Connect(t, a.Addr, probe.Login(probe.Clean(packet.V311, "relayed"), user, password))
	story("relayed", "connected on node0")
	wantState(api.StateConnected)
	a.Kill()
	s.query(`UPDATE mqttwall_leases SET expires = now() WHERE node LIKE 'node0#%' RETURNING node`)
	story("relayed", "connected on node0, ended on node0")
	wantState(api.StateGone)
}
