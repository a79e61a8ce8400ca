package console_test

import (
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const readToken = "a-token-that-only-reads"

// TestActing covers what an operator does. Each part may rely on what those before it have left.
func TestActing(t *testing.T) {
	t.Parallel()
	s := newScene(t, fmt.Sprintf("read_token_file = %q\n[bans]\nviolations = 2\n", testbed.WriteFile(t, t.TempDir(), "read.token", readToken)))
	s.logIn()
	s.run("trace", trace)
	s.run("kick", kick)
	s.run("block and unblock", blockAndUnblock)
	s.run("a late outcome names its client", lateOutcome)
	s.run("a change that the store has not answered is in doubt", storeTimesOut)
	s.run("dead letters", deadLetters)
	s.run("bans", bans)
	s.run("the read-only token", readOnly)
}

func kick(s *scene) {
	device := s.connect(relayed("valve"))
	s.visitClient("valve")
	// Enter alone does not agree, and Escape gives the focus back.
	for _, key := range []string{"\r", kb.Escape} {
		s.press("#client-actions button", "Kick")
		s.AwaitText("#confirm-question", "Kick valve?")
		s.Do(chromedp.KeyEvent(key))
		s.Await(`!document.querySelector("dialog[open]") && document.activeElement.textContent === "Kick"`)
	}
	device.Ping()

	s.press("#client-actions button", "Kick")
	s.confirm("Kick valve?")
	device.ExpectClose()
	s.AwaitText("#outcome", "Kicked valve.")
	s.AwaitText("#client-summary", "not connected")

	// A change that fails says why, and stays open.
	device = s.connect(relayed("valve"))
	s.press("#client-actions button", "Kick")
	device.Raw.Disconnect()
	s.AwaitText("#client-summary", "not connected")
	s.press("#confirm-yes", "")
	s.AwaitText("#confirm-failure", "No such client is connected")
	s.press("#confirm-no", "")
}

func blockAndUnblock(s *scene) {
	meter, colleague := probe.Login(held(meter17), "field-team", "secret"), probe.Login(relayed("colleague"), "field-team", "secret")
	device := s.connect(meter)
	s.visitClient(meter17)
	s.press("#client-actions button", "Block")
	s.typeInto("dialog .field", "stolen <b>")
	s.wantGoodLooks("confirm")
	s.confirm("Block " + meter17)
	device.ExpectClose()
	if s.admits(meter) || !s.admits(colleague) {
		s.t.Error("the block should keep out the client id, and only that")
	}
	s.AwaitText("#client-summary .banner", "Note: stolen <b>")
	s.AwaitText("#client-queues .badge", "blocked")
	s.wantGoodLooks("client-blocked")
	s.press("nav a", "Overview")
	s.AwaitText("#sessions .badge", "blocked")
	s.wantNo("#sessions", "credentials")

	s.press("#sessions a", meter17)
	s.press("#client-summary button", "Unblock")
	s.confirm("Lift the block on the client id " + meter17)
	if !s.admits(meter) {
		s.t.Error("the client is still kept out")
	}

	s.press("#client-actions button", "Block")
	s.Do(chromedp.Focus("dialog :checked"), chromedp.KeyEvent(kb.ArrowDown))
	s.confirm("Block " + meter17)
	if s.admits(colleague) {
		s.t.Error("the user name is not blocked")
	}
	s.press("nav a", "Blocks")
	s.AwaitText("#block-list tr", "field-teamuser name")
	s.wantGoodLooks("blocks")
	s.press("#block-list button", "Lift")
	s.confirm("Lift the block on the user name field-team?")
	s.AwaitText("#block-list", "Nothing is blocked")
	if !s.admits(colleague) {
		s.t.Error("the user name is still kept out")
	}
}

// refuse makes a dead letter of a message on each topic.
func (s *scene) refuse(clientID string, topics ...string) {
	s.t.Helper()
	want := len(s.deadLetters()) + len(topics)
	s.broker.Change(func(o *lenient.Options) { o.RefusePublish = topics })
	device := s.connect(probe.Persistent(packet.V5, clientID))
	for _, topic := range topics {
		device.Publish(topic, 1, "reading")
	}
	testbed.Eventually(s.t, "the dead letters", func() bool { return len(s.deadLetters()) == want })
	s.broker.Change(func(o *lenient.Options) { o.RefusePublish = nil })
}

func deadLetters(s *scene) {
	s.refuse("pump*", "up/1", "up/2", "up/3", "up/4")
	s.refuse("pump-2", "up/other")
	s.visitClient("pump*")
	s.press("#client-drops a", "Its dead letters")
	s.awaitRows("#letter-list", "pump*", "pump*", "pump*", "pump*")
	s.wantGoodLooks("dead-letters")

	// One script asks all three questions, since a refresh between them would make new buttons.
	asked := chromium.Evaluate[string](s.Tab, `[1, 2, 1].map((row) => {
		document.querySelector("#letter-list tr:nth-child(" + row + ") .danger").click();
		document.querySelector("#confirm-no").click();
		return document.querySelector("#confirm-question").textContent;
	}).at(-1)`)
	if asked != "Delete the message of pump* on up/1?" {
		s.t.Errorf("the button of the letter on up/1 asks %q", asked)
	}

	s.press("#letter-list tr:nth-child(2) button", "Retry")
	s.confirm("Retry the message of pump* on up/2?")
	testbed.WaitRouted(s.t, s.broker, "up/2", "reading")
	s.awaitRows("#letter-list", "pump*", "pump*", "pump*")
	s.press("#letter-list button", "Delete")
	s.confirm("Delete the message of pump* on up/1?")
	s.press("#letter-actions button", "Delete these 2")
	s.confirm("Delete 2 dead letters?")
	s.AwaitText("#letter-list", "There is no dead letter")
	s.press("#letter-scope a", "show all")
	s.awaitRows("#letter-list", "pump-2")
	testbed.WaitRouted(s.t, s.broker, "up/1")
}

// offendFrom sends a malformed CONNECT from another loopback address than the other clients have.
func (s *scene) offendFrom(ip string) {
	s.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	conn, err := dialer.DialContext(s.t.Context(), "tcp", s.wall.Addr)
	testbed.Must(s.t, err)
	defer conn.Close()
	testbed.Must(s.t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, err = conn.Write(testbed.Hex(s.t, "10 0d 0004 4d515454 04 03 0000 0001 61"))
	testbed.Must(s.t, err)
	_, _ = io.Copy(io.Discard, conn) // the close may be a reset
}

func bans(s *scene) {
	for range 2 {
		s.offendFrom("127.0.0.8")
		s.offendFrom("127.0.0.9")
	}
	s.press("nav a", "Bans")
	s.awaitRows("#ban-list", "127.0.0.8/32", "127.0.0.9/32")
	s.wantGoodLooks("bans")
	s.press("#ban-list button", "Lift")
	s.confirm("Lift the ban on 127.0.0.8/32?")
	s.awaitRows("#ban-list", "127.0.0.9/32")
}

func readOnly(s *scene) {
	device := s.connect(relayed("valve"))
	s.visitClient("stolen")
	s.press("#client-actions button", "Block")
	s.confirm("Block stolen?")
	s.wantNo("#read-only", "")

	s.load(api.PageURL(s.api.Base, readToken))
	for _, view := range []struct{ place, part, text string }{
		{"view=blocks", "#block-list", "stolen"},
		{"view=bans", "#ban-list", "127.0.0.9"},
		{"view=dead-letters", "#letter-list", "pump-2"},
		{placeOf("stolen"), "#client-summary", "is blocked"},
		{placeOf("valve"), "#client-summary", "Its frames pass through"},
	} {
		s.visit(view.place)
		s.AwaitText(view.part, view.text)
		s.AwaitText("#read-only", "Your token is read-only, so the console offers no changes")
		s.wantNo("main button:not(#trace-toggle), #trace-payloads", "")
	}
	s.AwaitText("#trace-note", "Payloads need the admin token")
	s.startTrace()
	device.Publish("valves/1", 0, "open")
	s.AwaitText("#trace-log", "valves/1")
	s.wantGoodLooks("read-only")
}

func lateOutcome(s *scene) {
	s.connect(relayed("bystander"))
	late := func(verb, outcome string, meanwhile func()) {
		s.t.Helper()
		s.press("#client-actions button", verb)
		meanwhile()
		testbed.Must(s.t, s.wall.Signal(syscall.SIGSTOP))
		s.press("#confirm-yes", "")
		s.AwaitText("#confirm-yes:disabled", verb)
		s.visit(placeOf("bystander"))
		s.Await(`!document.querySelector("dialog[open]")`)
		testbed.Must(s.t, s.wall.Signal(syscall.SIGCONT))
		s.AwaitText("#client-name", "bystander")
		s.AwaitText("#outcome", outcome)
	}
	device := s.connect(relayed("latecomer"))
	s.visitClient("latecomer")
	late("Kick", "Kick latecomer? No such client is connected", func() {
		device.Raw.Disconnect()
		s.AwaitText("#client-summary", "not connected")
	})
	s.visitClient("latecomer")
	late("Block", "Blocked the client id latecomer.", func() {})
}

// storeTimesOut plays the answer, since the node waits a minute for its store.
func storeTimesOut(s *scene) {
	s.visitClient("undecided")
	s.Await(`((real) => window.fetch = (address, options) => {
		if (options.method !== "POST") return real(address, options);
		window.fetch = real;
		return Promise.resolve(Response.json({ error: "context deadline exceeded" }, { status: 503 }));
	})(fetch)`)
	s.press("#client-actions button", "Block")
	s.press("#confirm-yes", "")
	s.AwaitText("#confirm-failure", "Context deadline exceeded. The change may have been made all the same.")
	s.press("#confirm-no", "")
}
