package edge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

// deviceIP tells the device from the balancer, both being on loopback.
const deviceIP = "127.0.0.7"

func startHAProxy(t *testing.T, bindOptions, lines string) string {
	t.Helper()
	addr := testbed.Addr(t)
	config := fmt.Sprintf("global\nmaxconn 100\ndefaults\nmode tcp\ntimeout connect 30s\ntimeout client 1m\ntimeout server 1m\nlisten mqtt\nbind %s %s\n%s\n", addr, bindOptions, lines)
	testbed.StartProcess(t, []string{addr}, testbed.Need(t, "haproxy"), "-db", "-f", testbed.WriteFile(t, t.TempDir(), "haproxy.cfg", config))
	return addr
}

func TestHAProxyInFrontGivesTheTrueAddress(t *testing.T) {
	t.Parallel()
	ca, broker, w := testca.New(t, "root"), openBroker(t), testbed.NewWall(t)
	const trusted = "proxy_from = [\"127.0.0.1\"]\n"
	const rule = "[[rule]]\nname = \"secret\"\naction = \"deny\"\non = [\"publish\"]\ntopics = [\"secret\"]\n"
	secure := another(t, w)
	run(w, listener("mqtt", w.Addr)+trusted+listener("mqtts", secure)+trusted+serverTLS(ca)+upstream("main", broker.Addr)+rule)
	watcher := watch(t, broker.Addr)
	for id, via := range map[string]struct {
		server string
		args   []string
	}{
		"v1":     {w.Addr + " send-proxy", nil},
		"v2":     {w.Addr + " send-proxy-v2", nil},
		"v2-tls": {secure + " send-proxy-v2", []string{"--cafile", ca.CertFile}},
	} {
		front := startHAProxy(t, "", "timeout check 30s\nserver wall "+via.server+" check inter 1s fall 100")
		for _, topic := range []string{"secret", "open"} {
			testbed.MosquittoPub(t, front, append(via.args, "-A", deviceIP, "-i", id, "-V", "5", "-q", "1", "-t", topic, "-m", topic)...)
		}
		watcher.Expect("open")
		if remote := w.WaitAudit(testbed.Record{"rule": "secret", "client_id": id})["remote"]; !strings.HasPrefix(remote, deviceIP+":") {
			t.Errorf("%s: the audit log has %s", id, remote)
		}
	}
	if noise := w.Audit(testbed.Record{"event": "handshake"}); len(noise) > 0 {
		t.Errorf("the balancer's health checks were audited: %v", noise)
	}
}

func TestBrokerSideGetsTheTrueAddress(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, held bool) {
		ca, broker, w := testca.New(t, "root"), openBroker(t), testbed.NewWall(t)
		behind := startHAProxy(t, "accept-proxy", "tcp-request session reject unless { src "+deviceIP+" }\nserver broker "+broker.Addr)
		run(w, listener("mqtts", w.Addr)+mutualTLS(ca)+upstream("main", behind)+"proxy_protocol = \"v2\"\n")
		watcher, cert := watch(t, broker.Addr), ca.Client("d1")
		args := []string{"--cafile", ca.CertFile, "--cert", cert.CertFile, "--key", cert.KeyFile, "-A", deviceIP, "-i", "d1", "-q", "1", "-t", "t", "-m", "hello"}
		if held {
			args = append(args, "-c")
		}
		testbed.MosquittoPub(t, w.Addr, args...)
		watcher.Expect("hello")
		wantRefused(t, w.Addr, testbed.PahoOptions{ClientID: "from-elsewhere", TLS: ca.ClientTLS(cert)})
	})
}
