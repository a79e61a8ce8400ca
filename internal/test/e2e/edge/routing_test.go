package edge_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func route(key, pattern string) string {
	return fmt.Sprintf("[[route]]\nupstream = \"second\"\n%s = [%q]\n", key, pattern)
}

func TestRouting(t *testing.T) {
	t.Parallel()
	ca, first, second, w := testca.New(t, "root"), openBroker(t), openBroker(t), testbed.NewWall(t)
	secure, web := another(t, w), another(t, w)
	run(w, listener("mqtt", w.Addr)+listener("ws", web)+listener("mqtts", secure)+serverTLS(ca, "127.0.0.1", "plant.test")+
		upstream("first", first.Addr)+upstream("second", second.Addr)+
		route("listeners", "ws")+route("server_names", "plant.test")+route("client_ids", "meter-*")+route("usernames", "ann"))
	atFirst, atSecond := watch(t, first.Addr), watch(t, second.Addr)
	named := ca.ClientTLS()
	named.ServerName = "plant.test"

	publishOnce(t, "ws://"+web, testbed.PahoOptions{ClientID: "by-listener"})
	publishOnce(t, secure, testbed.PahoOptions{ClientID: "by-name", TLS: named})
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "meter-1"})
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "by-user", Username: "ann"})
	publishOnce(t, secure, testbed.PahoOptions{ClientID: "no-name", TLS: ca.ClientTLS()})
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "other", Username: "bob"})
	atSecond.Expect("by-listener", "by-name", "meter-1", "by-user")
	atFirst.Expect("no-name", "other")
}

func TestFailover(t *testing.T) {
	t.Parallel()
	first, second, w := openBroker(t), openBroker(t), testbed.NewWall(t)
	run(w, listener("mqtt", w.Addr)+fmt.Sprintf("[[upstream]]\nurls = [\"mqtt://%s\", \"mqtt://%s\"]\n", first.Addr, second.Addr))
	atFirst, atSecond := watch(t, first.Addr), watch(t, second.Addr)
	held := testbed.ConnectPaho(t, w.Addr, testbed.PahoOptions{ClientID: "held", Persistent: true})
	held.Subscribe("own", 1)
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "before"})
	atFirst.Expect("before")

	first.Kill()
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "after"})
	atSecond.Expect("after")
	held.Publish("own", 1, "the link moved")
	atSecond.Expect("the link moved")
	held.Expect("the link moved")
}

func TestHeldSessionStaysWithItsUpstream(t *testing.T) {
	t.Parallel()
	first, second, w := openBroker(t), openBroker(t), testbed.NewWall(t)
	config := listener("mqtt", w.Addr) + upstream("first", first.Addr) + upstream("second", second.Addr)
	run(w, config)
	atFirst, atSecond := watch(t, first.Addr), watch(t, second.Addr)
	held := testbed.PahoOptions{ClientID: "held", Persistent: true}
	publishOnce(t, w.Addr, held)
	atFirst.Expect("held")

	w.Reload(config + route("client_ids", "*"))
	publishOnce(t, w.Addr, held)
	atFirst.Expect("held")
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "newcomer", Persistent: true})
	atSecond.Expect("newcomer")
}

func TestReloadChangesCertificateAndAddressUnderAClient(t *testing.T) {
	t.Parallel()
	oldCA, newCA, old, next, w := testca.New(t, "old"), testca.New(t, "new"), openBroker(t), openBroker(t), testbed.NewWall(t)
	run(w, listener("mqtts", w.Addr)+serverTLS(oldCA)+upstream("main", old.Addr))
	atOld, atNext := watch(t, old.Addr), watch(t, next.Addr)
	stays := testbed.ConnectPaho(t, w.Addr, testbed.PahoOptions{ClientID: "stays", TLS: oldCA.ClientTLS()})

	w.Reload(listener("mqtts", w.Addr) + serverTLS(newCA) + upstream("main", next.Addr))
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "newcomer", TLS: newCA.ClientTLS()})
	atNext.Expect("newcomer")
	stays.Publish("t", 1, "undisturbed")
	atOld.Expect("undisturbed")
}

func TestAnotherUsersClientIDIsNoWayOntoItsUpstream(t *testing.T) {
	t.Parallel()
	first, second := openBroker(t), openBroker(t)
	w := testbed.NewWall(t)
	run(w, listener("mqtt", w.Addr)+upstream("first", first.Addr)+upstream("second", second.Addr)+
		"[[route]]\nupstream = \"second\"\nusernames = [\"guest\"]\n[sessions]\nother_identity = \"replace\"\n")
	device := testbed.PahoOptions{ClientID: "device", Username: "staff", Persistent: true}
	testbed.ConnectPaho(t, w.Addr, device).Disconnect()

	device.Username = "guest"
	if _, err := testbed.TryPaho(t, w.Addr, device); err == nil {
		t.Fatal("a client that is routed to the second upstream took a session on the first")
	}
	w.WaitAudit(testbed.Record{"rule": "session.owner", "username": "guest", "upstream": "second"})
	device.Username = "colleague"
	testbed.ConnectPaho(t, w.Addr, device)
}
