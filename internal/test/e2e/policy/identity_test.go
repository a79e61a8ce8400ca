package policy_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The lenient broker records all that it is sent.
func TestANameCountsOnlyOnceTheBrokerAcceptsIt(t *testing.T) {
	t.Parallel()
	for name, held := range map[string]bool{"relayed": false, "held": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := testbed.StartLenient(t, lenient.Options{Users: map[string]string{"root": "right"}})
			wall := testbed.StartWall(t, broker.Addr(), "[[rule]]\naction = 'allow'\non = ['publish']\nusernames = ['root']"+noAdmin)
			s := scene{T: t, wall: wall, version: packet.V311, held: held}

			stranger, hello, m := testbed.Dial(t, wall.Addr), probe.Login(s.hello("device"), "root", "wrong"), probe.Message("admin/x", 1, "forged")
			m.ID = 1
			testbed.Must(t, stranger.Raw.SendRaw(m.Append(hello.Append(nil), s.version)))
			stranger.ExpectClose()

			testbed.Connect(t, wall.Addr, probe.Login(s.hello("device"), "root", "right")).Publish("admin/x", 1, "real")
			testbed.Eventually(t, "the real message", func() bool { return len(broker.Routed()) > 0 })
			if got := broker.Received(packet.PUBLISH); len(got) != 1 || string(got[0].Publish.Payload) != "real" {
				t.Errorf("the broker was sent %v", got)
			}
		})
	}
}

// startTLS runs mqttwall with a listener that asks for certificates of ca.
func startTLS(t *testing.T, ca *testca.CA, config string) scene {
	s := scene{T: t, broker: testbed.StartMosquitto(t, testbed.MosquittoOptions{}), wall: testbed.NewWall(t)}
	server := ca.Server(pki.ECDSA)
	s.wall.Configure(fmt.Sprintf(`
[[listener]]
url = "mqtts://%s"
tls = {cert_file = %q, key_file = %q, client_ca_file = %q, client_auth = "optional"}
[[upstream]]
url = "mqtt://%s"
%s`, s.wall.Addr, server.CertFile, server.KeyFile, ca.CertFile, s.broker.Addr, config))
	s.wall.Start()
	return s
}

func TestRulesOnCertificates(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "fleet")
	s := startTLS(t, ca, `
[policy]
default = "deny"
[[rule]]
action = "allow"
on = ["connect", "publish"]
cert_names = ["meter-*"]
topics = ["meters/{cert_cn}"]
`)
	connect := func(held bool, certs ...testca.Cert) (*testbed.Paho, error) {
		return testbed.TryPaho(t, s.wall.Addr, testbed.PahoOptions{ClientID: "meter-2", Persistent: held, TLS: ca.ClientTLS(certs...)})
	}
	watcher := s.watch()
	for _, held := range []bool{false, true} {
		for _, certs := range [][]testca.Cert{nil, {ca.Client("pump-1")}} {
			if _, err := connect(held, certs...); err == nil {
				t.Errorf("held %v: got in with %d certificates, none a meter's", held, len(certs))
			}
		}
		meter, err := connect(held, ca.Client("meter-1"))
		testbed.Must(t, err)
		meter.Publish("meters/meter-2", 1, "by its client id")
		meter.Publish("meters/meter-1", 1, "by its certificate")
		watcher.Receive("by its certificate")
		meter.Disconnect()
	}
}

func TestAnAddressIsRefusedBeforeTheTLSHandshake(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "fleet")
	s := startTLS(t, ca, "[policy]\nmax_connections_per_address = 1")
	testbed.ConnectPaho(t, s.wall.Addr, testbed.PahoOptions{ClientID: "first", TLS: ca.ClientTLS()})
	// This one never begins its handshake.
	testbed.Dial(t, s.wall.Addr).ExpectClose()
	s.denied(string(guard.TooManyConnections))
}
