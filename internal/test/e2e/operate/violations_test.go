package operate_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestStatusCountsDropsWithoutAWarning(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	n.park(persistent("meter"), "t", "one", "two")
	if _, body := n.request(http.MethodGet, api.Prefix+"status", "", "Authorization", "Bearer "+n.api.Token); !strings.Contains(body, "upstreams") || strings.Contains(body, "dropped") {
		t.Errorf("before any drop: %s", body)
	}
	n.run("sessions", "purge", "meter")
	n.WaitAudit(testbed.Record{"event": "dropped"})
	wantMatch(t, n.run("status"), `^dropped +2 in the last hour, the last at \d`)
}

func TestViolationsAreFoundByTheirTopic(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	for id, frame := range map[string]string{
		"wildcard": "30 06 0003 612f23 78",                 // a/#
		"overrun":  "32 0d 0009 622f63 0001 53454352 4554", // b/c, whose length takes in most of the payload SECRET
		"cut":      "30 0b 00ff 622f63 534543524554",
	} {
		client := testbed.Connect(t, n.Addr, probe.Clean(packet.V311, id))
		client.SendHex(frame)
		client.ExpectClose()
	}
	search := func(q, limit string) api.Violations {
		return call[api.Violations](n, http.MethodGet, "violations", url.Values{"q": {q}, "limit": {limit}})
	}
	for q, topic := range map[string]string{"A/ #": "a/#", "over*n": "b/…", "packet.trunc": ""} {
		if found := search(q, "9"); len(found.Items) == 0 || found.More || found.Items[0].Topic != topic || found.Items[0].Packet != "PUBLISH" {
			t.Errorf("%q finds %+v", q, found)
		}
	}
	if found := search("127.0.0", "2"); len(found.Items) != 2 || !found.More {
		t.Errorf("the address finds %+v", found)
	}
	n.WaitAudit(testbed.Record{"event": "violation", "client_id": "wildcard", "topic": "a/#"})
}
