package console_test

import (
	"fmt"
	"strings"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
)

const markup = `<img src=x onerror="window.ran=1"></td><script>window.ran=1</script>&amp;'`

func textStaysText(s *scene) {
	long := "odd-" + strings.Repeat("x", 3000)
	for _, odd := range []struct{ id, search, shown string }{
		{"odd" + markup, "onerror", "odd" + markup},
		{"odd\u202eright\x1b[2J\nleft ", "right", `odd\u{202e}right\u{1b}[2J\u{a}left\u{20}`},
		{"odd&token=x#%41+ü*\\", "&token", "odd&token=x#%41+ü*\\"},
		{long + "-end", "x-end", long[:80] + "… 2,848 more …" + strings.Repeat("x", 76) + "-end"},
	} {
		s.violate(odd.id)
		s.connect(relayed(odd.id)).Subscribe(0, "of/"+markup)
		s.typeInto("#client-search", odd.search+"\r")
		s.awaitRows("#client-list", odd.shown)
		s.press("#client-list a", odd.shown)
		s.AwaitText("#client-name", odd.shown)
		// Only the exact bytes of the id find its subscription.
		s.awaitRows("#client-subscriptions", "of/"+markup)
		s.Await(`!window.ran && !document.querySelector("main img, main script") && !/[\u202e\x1b]/.test(document.body.textContent)`)
	}
	s.press("summary", "The whole client id")
	s.Await(fmt.Sprintf(`document.querySelector("details[open] .name").textContent === %q`, long+"-end"))
	s.wantGoodLooks("client-long")

	s.press("nav a", "Overview")
	s.AwaitText("#violations", `odd\u{202e}right`)
	s.AwaitText("#offenders", markup)
	s.Await(`!window.ran && !document.querySelector("main img, main script")`)
	s.wantGoodLooks("overview-odd")

	// This list has only the start of the long id, so its link is a search.
	s.press("#violations a", "odd-xxx")
	s.AwaitText("#client-list .name", "x-end")
}

func idNeedNotBeUTF8(s *scene) {
	const clientID, shown = "raw\xff\xc3é😀", `raw\xff\xc3é😀`
	if s.admits(relayed(clientID)) {
		s.t.Fatal("the client was let in")
	}
	s.press("nav a", "Violations")
	s.press("#violation-list a", shown)
	s.AwaitText("#client-name", shown)
	s.typeInto("#client-search", "raw\r")
	s.Await(`document.querySelector("#client-count").textContent === "1 client for raw"`)
	s.press("#client-list a", shown)
	s.AwaitText("#client-name", shown)
	s.AwaitText("#client-history", "string.utf8")

	s.press("#client-actions button", "Block")
	s.confirm("Block " + shown)
	s.AwaitText("#client-summary .banner", shown)
	s.press("nav a", "Blocks")
	s.press("#block-list button", "Lift")
	s.confirm(shown)
	s.AwaitText("#block-list", "Nothing is blocked")
}

func clippedNames(s *scene) {
	connect := probe.Login(relayed("clipped-"+strings.Repeat("x", 300)), strings.Repeat("u", 300), "secret")
	device := s.connect(connect)
	s.visit(placeOf(string(connect.ClientID)))
	s.AwaitText("#client-summary", "Its frames pass through")
	s.wantNo("#client-summary", "only the start")
	device.Raw.Disconnect()
	s.AwaitText("#client-summary", "not connected")

	s.typeInto("#client-search", "clipped-\r")
	s.press("#client-list a", "clipped-")
	s.AwaitText("#client-summary .banner", "only the start")
	s.press("#client-actions button", "Block")
	s.AwaitText("dialog label:has([value=client_id])", "only the start")
	s.AwaitText("dialog label:has([value=username])", "only the start")
	s.wantGoodLooks("confirm-clipped")
	s.press("#confirm-no", "")
}

func lookAlikes(s *scene) {
	for _, clientID := range []string{"twin-caf\u00e9", "twin-cafe\u0301", "twin-caf\u00e9\u2800", "twin-\u212a", "twin-हिन्दी"} {
		s.connect(relayed(clientID))
	}
	s.typeInto("#client-search", "twin-\r")
	s.awaitRows("#client-list", `twin-cafe\u{301}`, "twin-caf\u00e9", "twin-caf\u00e9"+`\u{2800}`, "twin-हिन्दी", `twin-\u{212a}`)
}
