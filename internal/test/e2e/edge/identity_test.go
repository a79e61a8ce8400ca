package edge_test

import (
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func TestCertificateAsUserName(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, held bool) {
		ca, broker, w := testca.New(t, "root"), openBroker(t), testbed.NewWall(t)
		plain := another(t, w)
		run(w, listener("mqtts", w.Addr)+mutualTLS(ca)+"client_auth = \"optional\"\n"+listener("mqtt", plain)+
			upstream("main", broker.Addr)+"cert_as_username = true\n")
		for id, typed := range map[string]string{"typed": "admin", "silent": ""} {
			testbed.ConnectPaho(t, w.Addr, testbed.PahoOptions{ClientID: id, Username: typed, Persistent: held, TLS: ca.ClientTLS(ca.Client("cert-" + id))})
			broker.WaitLog("u'cert-" + id + "'")
		}
		wantRefused(t, w.Addr, testbed.PahoOptions{ClientID: "no-cert", Username: "cert-typed", Persistent: held, TLS: ca.ClientTLS()})
		wantRefused(t, plain, testbed.PahoOptions{ClientID: "no-tls", Username: "cert-typed", Persistent: held})
		for _, id := range []string{"no-cert", "no-tls"} {
			w.WaitAudit(testbed.Record{"event": "denied", "rule": "cert_as_username", "client_id": id})
		}
	})
}

func TestCertificateBindsTheClientIDAndReachesTheRules(t *testing.T) {
	t.Parallel()
	ca, w := testca.New(t, "root"), testbed.NewWall(t)
	const rules = `
[[rule]]
action = "allow"
on = ["subscribe"]
topics = ["devices/{cert_cn}"]
[[rule]]
action = "deny"
on = ["subscribe"]
`
	run(w, listener("mqtts", w.Addr)+mutualTLS(ca)+"client_id_must_match = true\n"+upstream("main", openBroker(t).Addr)+rules)
	own := ca.ClientTLS(ca.Client("d1"))
	wantRefused(t, w.Addr, testbed.PahoOptions{ClientID: "d2", TLS: own})
	w.WaitAudit(testbed.Record{"event": "denied", "rule": "client_id_must_match", "client_id": "d2"})
	device := testbed.ConnectPaho(t, w.Addr, testbed.PahoOptions{ClientID: "d1", TLS: own})
	if mine, other := device.Subscribe("devices/d1", 1), device.Subscribe("devices/d2", 1); mine != 1 || other != 0x80 {
		t.Errorf("granted %#x for its own topic and %#x for another's", mine, other)
	}
}

func TestRevocationEndsConnectionsAndLinks(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, held bool) {
		ca, w := testca.New(t, "root"), testbed.NewWall(t)
		toBroker := testbed.Forward(t, openBroker(t).Addr)
		run(w, listener("mqtts", w.Addr)+mutualTLS(ca)+upstream("main", toBroker.Addr()))
		certs, devices := map[string]testca.Cert{}, map[string]*testbed.Paho{}
		options := func(id string) testbed.PahoOptions {
			return testbed.PahoOptions{ClientID: id, Persistent: held, TLS: ca.ClientTLS(certs[id])}
		}
		for _, id := range []string{"stolen", "away", "honest"} {
			certs[id] = ca.Client(id)
			devices[id] = testbed.ConnectPaho(t, w.Addr, options(id))
			devices[id].Subscribe("t", 1)
		}
		devices["away"].Disconnect()

		ca.Revoke(certs["stolen"], certs["away"])
		testbed.Eventually(t, "the connection to end", func() bool { return !devices["stolen"].Connected() })
		testbed.Eventually(t, "one connection to the broker to be left", func() bool { return toBroker.Open() == 1 })
		w.WaitAudit(testbed.Record{"event": "denied", "rule": "revoked", "client_id": "stolen"})
		wantRefused(t, w.Addr, options("stolen"))
		w.WaitAudit(testbed.Record{"event": "handshake", "check": "handshake.tls"})
		devices["honest"].Publish("t", 1, "still here")
		devices["honest"].Expect("still here")
	})
}

func TestRevocationWhileStoppedRestoresNoLink(t *testing.T) {
	t.Parallel()
	ca, broker, w := testca.New(t, "root"), openBroker(t), testbed.NewWall(t)
	toBroker := testbed.Forward(t, broker.Addr)
	run(w, listener("mqtts", w.Addr)+mutualTLS(ca)+upstream("main", toBroker.Addr()))
	stolen := ca.Client("stolen")
	honest := testbed.PahoOptions{ClientID: "honest", Persistent: true, TLS: ca.ClientTLS(ca.Client("honest"))}
	publishOnce(t, w.Addr, testbed.PahoOptions{ClientID: "stolen", Persistent: true, TLS: ca.ClientTLS(stolen)})
	publishOnce(t, w.Addr, honest)
	w.Stop()
	ca.Revoke(stolen)
	before := len(broker.Log())
	w.Start()
	device := testbed.ConnectPaho(t, w.Addr, honest)
	device.Subscribe("own", 1)
	device.Publish("own", 1, "round trip")
	device.Expect("round trip")
	w.Stop()
	if since := broker.Log()[before:]; strings.Contains(since, " as stolen ") || !strings.Contains(since, " as honest ") {
		t.Errorf("want only the honest link restored; the broker logged:\n%s", since)
	}
}
