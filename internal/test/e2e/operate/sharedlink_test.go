package operate_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/archive"
	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
)

// markupTopic would run on a page that took it for markup, and turn a terminal's line around.
const markupTopic = "<img src=x onerror=window.ran=1>\u202e"

// startSharing gives "main" a shared link, and sends the clients own-* to an upstream with own links.
func startSharing(t *testing.T, broker *lenient.Server) *node {
	t.Helper()
	n := newNode(t, broker)
	n.Configure(n.Config(broker.Addr(), fmt.Sprintf(`name = "main"
links = "shared"
shared_topics = ["cmd/#", %q]
[[upstream]]
name = "plain"
url = "mqtt://%s"
[[route]]
client_ids = ["own-*"]
upstream = "plain"
[[route]]
upstream = "main"
[policy]
default = "allow"
[admin]
listen = %q`, markupTopic, startBroker(t).Addr(), n.admin)))
	n.start()
	return n
}

// startFleet leaves three sleepers with one message on the shared link, and own-1 with none.
func startFleet(t *testing.T) *node {
	t.Helper()
	n := startSharing(t, startBroker(t))
	testbed.WaitMetric(t, n.admin, `mqttwall_shared_link_up{upstream="main"} 1`)
	for _, id := range []string{"meter-1", "meter-2", "meter-3", "own-1"} {
		n.park(persistent(id), "cmd/all")
	}
	// It is long enough to be stored once, among the link's own rows.
	n.broker.Inject(probe.Message("cmd/all", 1, strings.Repeat("x", 100)))
	testbed.WaitMetric(t, n.admin, `mqttwall_queued_messages{to="device",upstream="main"} 3`)
	return n
}

func TestCommandsShowTheSharedLink(t *testing.T) {
	t.Parallel()
	n := startFleet(t)
	status := n.run("status")
	wantMatch(t, status, `^shared link +main is up: sessions 3, connections [123]\n  topics +cmd/#, "<img .*\\u202e"\nstatus page`)
	wantMatch(t, n.run("sessions", "list"), `^meter-3 .* shared:up +1 (.*\n)own-1 .* away +up +0 `)
	wantMatch(t, n.run("sessions", "inspect", "meter-1"), `^link +shared:up$`)
	wantMatch(t, n.run("sessions", "inspect", "own-1"), `^link +up$`)
	wantMatch(t, n.run("sessions", "inspect", "--json", "meter-1"), `"shared_link": true`)
}

func TestStatusHasASharedLinksProblem(t *testing.T) {
	t.Parallel()
	n := startSharing(t, testbed.StartLenient(t, lenient.Options{Users: map[string]string{"ann": "secret"}}))
	n.WaitAudit(testbed.Record{"rule": "shared.refused"})
	status, _, err := n.try("status")
	if err == nil {
		t.Error("status succeeded")
	}
	wantMatch(t, status, `^shared link +main is (down|paused|restoring): sessions 0, .*\n.*\n  problem +.*login`)
}

func TestReleaseSaysWhatASharedLinkKeeps(t *testing.T) {
	t.Parallel()
	n := startFleet(t)
	refused := func(args ...string) (stdout, stderr string) {
		t.Helper()
		stdout, stderr, err := n.try(append([]string{"sessions", "release"}, args...)...)
		if err == nil {
			t.Errorf("release %q succeeded", args)
		}
		return stdout, stderr
	}
	_, stderr := refused("meter-1")
	wantMatch(t, stderr, `^mqttwall: the session cannot be released: its upstream has a shared link.*links = "own"`)

	// The sessions that stay do not hold up one behind them.
	stdout, stderr := refused("--all", "--wait", "1m")
	wantMatch(t, stdout, `^Released 1 of 4\.\nNothing is draining, and a shared link keeps 3\.$`)
	wantMatch(t, stderr, `^mqttwall: 3 of these sessions cannot be released: the upstream main has a shared link`)

	stdout, stderr = refused("--match", "meter-*", "--json")
	var total api.Release
	testbed.Must(t, json.Unmarshal([]byte(stdout), &total))
	if total.Matched != 3 || total.HeldAgain != 0 || !maps.Equal(total.Shared, map[string]int{"main": 3}) {
		t.Errorf("got %+v and %s", total, stderr)
	}
	if audited := n.Audit(testbed.Record{"action": "release", "client_id": "meter-1"}); len(audited) > 0 {
		t.Errorf("a refused release was audited as %v", audited)
	}
}

// storedLink returns the client id under which the store has the shared link.
func (n *node) storedLink() (clientID string) {
	var saved strings.Builder
	testbed.Must(n.t, n.api.Stream(n.t.Context(), "backup", nil, &saved))
	backup, err := archive.ReadBackup(strings.NewReader(saved.String()))
	testbed.Must(n.t, err)
	testbed.Must(n.t, backup.Dump(n.t.Context(), func(r archive.Record) error {
		if r.IsLink() {
			clientID = r.Name
		}
		return nil
	}))
	if !store.IsLink(clientID) {
		n.t.Fatal("the store has no link")
	}
	return clientID
}

func TestNoCommandTakesTheLinkForASession(t *testing.T) {
	t.Parallel()
	n := startFleet(t)
	for _, limit := range []string{"1", "4", "5"} {
		var ids []string
		for _, s := range list[api.Session](n, "sessions", url.Values{"limit": {limit}}) {
			ids = append(ids, s.Exact())
		}
		if !slices.Equal(ids, []string{"meter-1", "meter-2", "meter-3", "own-1"}) {
			t.Errorf("pages of %s gave %q", limit, ids)
		}
	}
	if s := call[api.Status](n, http.MethodGet, "status", nil); s.Sessions != 4 || len(s.Deepest) != 4 || s.ToDevice.Messages != 3 || s.ToBroker.Messages != 0 {
		t.Errorf("the status is %+v", s)
	}
	link := byID(n.storedLink()).Encode()
	for path, method := range map[string]string{
		"inspect?": "GET", "export?": "GET", "purge?": "POST", "release?": "POST", "move?to=plain&": "POST", "reassign?username=x&": "POST",
	} {
		if status, answer := n.request(method, api.Prefix+"sessions/"+path+link, "", "Authorization", "Bearer "+n.api.Token); status != http.StatusNotFound {
			t.Errorf("%s gave %d %s", path, status, answer)
		}
	}
	wantMatch(t, n.run("clients"), `^No `)
	wantMatch(t, n.run("dead-letters"), `^No `)
	wantMatch(t, n.run("sessions", "move", "--all", "--to", "main"), `^Moved 1 to main, which had 3 already\.$`)
	n.Stop()
	wantMatch(t, n.run("store", "backup", "--config", n.ConfigPath, "saved"), `sessions 4, queued messages 3,`)
	if checked := n.run("check"); strings.Contains(checked, "link/") {
		t.Errorf("check said %q", checked)
	}
}

func TestPageShowsTheSharedLink(t *testing.T) {
	t.Parallel()
	b := chromium.Start(t)
	n := startFleet(t)
	b.Do(chromedp.Navigate(api.PageURL(n.api.Base, n.api.Token)))
	b.AwaitText("#shared", `cmd/#, <img src=x onerror=window.ran=1>\u{202e}`)
	b.AwaitText("#shared .good", "up")
	b.AwaitText("#shared td:nth-child(4)", "3")
	b.Await(`[...sessions.querySelectorAll("tbody tr")].map((r) => r.textContent.includes("shared")).join() === "true,true,true,false"`)
	b.Await(`!window.ran && !document.querySelector("main img") && !/NaN|undefined/.test(board.innerHTML)`)

	n.broker.Change(func(o *lenient.Options) { o.Users = map[string]string{"ann": "secret"} })
	testbed.Must(t, n.broker.Restart(true))
	b.AwaitText("#shared small", "login")
}
