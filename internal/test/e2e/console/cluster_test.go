package console_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/clusterrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestClientOfAnotherNode(t *testing.T) {
	t.Parallel()
	tab, server, broker := chromium.Start(t), pgtest.Start(t), startBroker(t)
	database, keyFile := clusterrig.Database(pgtest.Database(t, server)), filepath.Join(t.TempDir(), "store.key")
	join := func(name string) *scene {
		store, err := database.StoreTable(name, server.Addr(), keyFile, 10*time.Minute)
		testbed.Must(t, err)
		return &scene{tab, t, broker, startNode(t, broker, store)}
	}
	north, south := join("north"), join("south")
	meter, panel := south.connect(held("site-meter")), south.connect(relayed("site-panel"))
	meter.Subscribe(1, "commands")

	north.logIn()
	north.AwaitText("#node", "node north")
	// The other node stores its history a moment later, and a search is repeated only rarely.
	north.visitClient("site-panel")
	north.AwaitText("#client-history", "node south")
	for _, clientID := range []string{"site-panel", "site-meter"} {
		north.typeInto("#client-search", "SITE\r")
		north.awaitRows("#client-list", "site-meter", "site-panel")
		north.Await(chromium.Find("#client-list tr", clientID) + `.textContent.match(/connected.*south/)`)
		north.press("#client-list a", clientID)
		north.AwaitText("#client-summary", "To kick or trace it, open the console of node south.")
		north.AwaitText("#client-history li:has(.good)", "node south")
		north.AwaitText("#trace-toggle:disabled", "Start trace")
		north.wantNo("#client-actions button", "Kick")
	}
	north.awaitRows("#client-subscriptions", "commands")
	north.wantGoodLooks("cluster")
	north.press("#client-actions button", "Block")
	north.confirm("Block site-meter?")
	meter.ExpectClose()

	south.logIn()
	south.visitClient("site-panel")
	south.wantNo("#client-summary", "open the console")
	south.press("#client-actions button", "Kick")
	south.confirm("Kick site-panel?")
	panel.ExpectClose()
}
