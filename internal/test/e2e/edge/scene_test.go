// Package edge_test drives the built binary through its transports, with real
// clients, brokers, a load balancer and a CA.
package edge_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

func TestMain(m *testing.M) { testca.Main(m) }

func listener(scheme, addr string) string {
	return fmt.Sprintf("[[listener]]\nname = %q\nurl = \"%s://%s\"\n", scheme, scheme, addr)
}

func upstream(name, addr string) string {
	return fmt.Sprintf("[[upstream]]\nname = %q\nurl = \"mqtt://%s\"\n", name, addr)
}

func serverTLS(ca *testca.CA, names ...string) string {
	return "[listener.tls]\n" + ca.Server(pki.ECDSA, names...).TOML()
}

func mutualTLS(ca *testca.CA) string {
	return serverTLS(ca) + fmt.Sprintf("client_ca_file = %q\ncrl_file = %q\n", ca.CertFile, ca.CRLFile)
}

func openBroker(t *testing.T) *testbed.Mosquitto {
	t.Helper()
	return testbed.StartMosquitto(t, testbed.MosquittoOptions{})
}

// another reserves the address of a further listener.
func another(t *testing.T, w *testbed.Wall) string {
	t.Helper()
	addr := testbed.Addr(t)
	w.Listens = append(w.Listens, addr)
	return addr
}

func run(w *testbed.Wall, config string) {
	w.Configure(config)
	w.Start()
	w.WaitLog("listening") // the ports are bound before the local CA is written
}

// watch subscribes to everything, straight at a broker.
func watch(t *testing.T, broker string) *testbed.Paho {
	t.Helper()
	watcher := testbed.ConnectPaho(t, broker, testbed.PahoOptions{ClientID: "watcher"})
	watcher.Subscribe("#", 1)
	return watcher
}

// publishOnce connects, publishes the client's id, and leaves.
func publishOnce(t *testing.T, addr string, options testbed.PahoOptions) {
	t.Helper()
	client := testbed.ConnectPaho(t, addr, options)
	client.Publish("t", 1, options.ClientID)
	client.Disconnect()
}

func wantRefused(t *testing.T, addr string, options testbed.PahoOptions) {
	t.Helper()
	if _, err := testbed.TryPaho(t, addr, options); err == nil {
		t.Fatalf("%s got in", options.ClientID)
	}
}

// onBothPaths runs a scenario with a relayed client, and with a held one.
func onBothPaths(t *testing.T, scenario func(t *testing.T, held bool)) {
	t.Helper()
	for name, held := range map[string]bool{"relayed": false, "held": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, held)
		})
	}
}
