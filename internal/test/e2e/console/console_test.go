package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const (
	meter17 = "urn:acme:plant-hamburg:line-04:meter-0017"
	meter18 = "urn:acme:plant-hamburg:line-04:meter-0018"
)

// TestReading covers what the console shows. Each part may rely on the clients of those before it.
func TestReading(t *testing.T) {
	t.Parallel()
	s := newScene(t, fmt.Sprintf("[[listener]]\nurl = \"mqtts://%s\"\ntls = { local_ca = true }\n", testbed.Addr(t)))
	s.park(meter17, "commands/17", "one", "two", "three")
	s.park(meter18, "commands/18", "one")
	s.connect(relayed("Dashboard")).Subscribe(0, "readings/#")
	s.violate("cam-lobby")

	s.run("a shared link asks for the token and then leads to its place", sharedLinkAsksForToken)
	s.run("the overview", overview)
	s.run("a selection stops no refresh", selectionStopsNothing)
	s.run("the search is kept in the address", searchIsInAddress)
	s.run("a client has a view", clientHasView)
	s.run("violations can be searched", violationSearch)
	s.run("a stranger's text stays text", textStaysText)
	s.run("an id need not be UTF-8", idNeedNotBeUTF8)
	s.run("a name that the history has cut is not taken for whole", clippedNames)
	s.run("ids that would look alike do not", lookAlikes)
	s.run("sessions come in pages", sessionPages)
	s.run("a client has a view without a history too", withoutHistory)
}

func sharedLinkAsksForToken(s *scene) {
	s.load(s.api.Base + "/#view=clients&q=0017")
	s.typeInto("#login", "not-the-right-token\r")
	s.AwaitText("#problem", "not accepted")
	s.wantGoodLooks("login")
	s.typeInto("#login", s.api.Token+"\r")
	s.awaitRows("#client-list", meter17)

	s.press("#logout", "")
	s.AwaitText("#login", "Admin token")
	s.Await(`sessionStorage.length === 0 && !document.body.textContent.includes("meter-0017")`)

	s.load(s.api.Base + "/#view=clients&q=0018&token=" + s.api.Token)
	s.awaitRows("#client-list", meter18)
	s.Await(`location.hash === "#view=clients&q=0018"`)
}

func overview(s *scene) {
	s.logIn()
	s.Await(`location.hash === ""`)
	s.awaitRows("#sessions", meter17, meter18)
	s.AwaitText("#violations mark", "23")
	s.AwaitText("#violations .evidence", "byte 8")
	s.AwaitText("#violations small", "PUBLISH on cam/#")
	s.AwaitText("#offenders", "cam-lobby")
	s.AwaitText("#upstreams", s.broker.Addr())
	s.AwaitText("#certificates", "local_ca")
	s.wantNo("#sharing", "")
	for _, term := range []string{"Held mqttwall keeps", "Relayed The client's frames pass", "Link This is mqttwall's own connection"} {
		s.AwaitText("#terms div", term)
	}

	// One violation is one in the legend, and halfway up an axis that ends at two.
	s.AwaitText("#faults .legend", "1 violation in 3 min")
	s.Await(`faults.querySelectorAll("text")[2].textContent === "2" &&
		Math.min(...[...faults.querySelector(".bad .curve").points].map((p) => p.y)) === faults.querySelectorAll(".grid")[1].y1.baseVal.value`)

	s.wantGoodLooks("overview")
	s.Await(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)

	const background = "getComputedStyle(document.body).backgroundColor"
	light := chromium.Evaluate[string](s.Tab, background)
	s.Prefer("dark")
	s.Await(fmt.Sprintf("%s !== %q", background, light))

	s.Resize(chromium.Phone)
	s.AwaitText("#violations mark", "23")
	s.AwaitText(`#sessions [data-label="To device"] .depth`, "3")
	s.Resize(chromium.Desktop)
}

func selectionStopsNothing(s *scene) {
	s.visit("view=overview")
	s.Await(fmt.Sprintf("((e) => { e.parentElement.focus(); getSelection().selectAllChildren(e); return true })(%s)", chromium.Find("#sessions .name", meter18)))
	// The selected row overtakes the one above it.
	publisher := s.connect(relayed("publisher"))
	publisher.Publish("commands/18", 1, "two", "three", "four")
	s.awaitRows("#sessions", meter18, meter17)
	s.AwaitText("#sessions tr:first-child .depth", "4")
	s.Await(fmt.Sprintf("getSelection().toString() === %[1]q && document.activeElement.textContent === %[1]q", meter18))
	s.Do(chromedp.KeyEvent("\r"))
	s.AwaitText("#client-name", meter18)
}

func searchIsInAddress(s *scene) {
	s.typeInto("#client-search", " HAMBURG*Meter-001 \r")
	s.awaitRows("#client-list", meter17, meter18)
	s.AwaitText("#client-list tr", "awayheld")
	s.wantGoodLooks("clients")

	// Without Enter, and with a pause in the typing, this is still one step.
	s.typeInto("#client-search", "dash")
	s.awaitRows("#client-list", "Dashboard")
	s.Do(chromedp.KeyEvent(" board"))
	s.Await(`location.hash === "#view=clients&q=dash%20board"`)
	s.Do(chromedp.Reload())
	s.AwaitText("#client-list tr", "Dashboardconnectedrelayed")
	s.Await(`document.querySelector("#client-search input").value === "dash board"`)

	s.Await(`history.back() ?? true`)
	s.awaitRows("#client-list", meter17, meter18)
	s.Await(`document.querySelector("#client-search input").value === " HAMBURG*Meter-001 "`)

	s.typeInto("#client-search", "lobby\r")
	s.AwaitText("#client-list tr", "cam-lobbynot connected")
	s.typeInto("#client-search", "nobody\r")
	s.AwaitText("#client-list", "No client id matches")
}

func clientHasView(s *scene) {
	s.connect(relayed("publisher")).Publish("commands/17", 0, "lost, since the device is away")
	s.typeInto("#client-search", "0017\r")
	s.press("#client-list a", meter17)
	s.AwaitText("#client-summary", "The device has no connection")
	s.AwaitText("#client-queues", "To device3 waiting")
	s.awaitRows("#client-subscriptions", "commands/17")
	s.AwaitText("#client-history .badge", "connected")
	s.AwaitText("#client-history .badge", "ended")
	s.AwaitText("#client-drops", "qos0.device_away")
	s.wantNo("#client-drops .badge", "connected")
	s.wantNo("#client-actions button", "Kick")
	s.wantGoodLooks("client-away")

	s.visitClient("Dashboard")
	s.awaitRows("#client-subscriptions", "readings/#")
	s.AwaitText("#client-queues", "queues nothing for a relayed client")

	s.visitClient("cam-lobby")
	s.AwaitText("#client-history .evidence", "byte 8")
	s.AwaitText("#client-history", `topic "cam/#"`)
	s.wantGoodLooks("client-gone")

	s.visitClient("DASHBOARD")
	s.AwaitText("#client-summary", "Nothing is known")
	s.press("#client-summary a", "search")
	s.awaitRows("#client-list", "Dashboard")
}

func violationSearch(s *scene) {
	client := s.connect(relayed("thermostat-7"))
	client.SendHex("80 06 0001 0001 61 00")
	client.ExpectClose()
	s.press("nav a", "Violations")
	s.awaitRows("#violation-list", "thermostat-7", "cam-lobby")
	s.wantGoodLooks("violations")
	s.typeInto("#violation-search", "subscribe.flags\r")
	s.awaitRows("#violation-list", "thermostat-7")
	s.typeInto("#violation-search", "cam/\r")
	s.awaitRows("#violation-list", "cam-lobby")
	s.Await(`location.hash === "#view=violations&q=cam%2F"`)
}

func withoutHistory(s *scene) {
	s.node = startNode(s.t, s.broker, "[history]\nmax_bytes = 0\n")
	s.park("meter", "commands")
	s.load(s.api.Base + "/#" + placeOf("meter") + "&token=" + s.api.Token)
	s.awaitRows("#client-subscriptions", "commands")
	s.AwaitText("#client-history", "This node keeps no history")
}

func sessionPages(s *scene) {
	for i := range 26 {
		s.park(fmt.Sprintf("a-%02d", i), "none")
	}
	s.press("nav a", "Sessions")
	s.AwaitText("#session-list tr:first-child", "a-00")
	s.wantNo("#session-list", "a-25")
	s.press("#session-list a", "Next page")
	s.AwaitText("#session-list tr:first-child", "a-25")
	s.wantGoodLooks("sessions")
	s.press("#session-list a", "First page")
	s.AwaitText("#session-list tr:first-child", "a-00")
}
