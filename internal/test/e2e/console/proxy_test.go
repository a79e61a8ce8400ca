package console_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
)

const publicName = "ops.example.com"

// guideBlock returns the guide's example in a language, so that the example is what is tested.
func guideBlock(t *testing.T, language string) string {
	t.Helper()
	guide, err := os.ReadFile("../../../../docs/guides/console.md")
	testbed.Must(t, err)
	block := regexp.MustCompile("(?s)## Behind a reverse proxy.*?```" + language + "\n(.*?)```").FindSubmatch(guide)
	if block == nil {
		t.Fatalf("the guide has no example in %s", language)
	}
	return string(block[1])
}

// startHAProxy returns the origin of a proxy in front of the node.
func (s *scene) startHAProxy(config string, cert testca.Cert) string {
	s.t.Helper()
	dir, addr := s.t.TempDir(), testbed.Addr(s.t)
	pem := testbed.WriteFile(s.t, dir, "proxy.pem", string(testca.Concat(s.t, cert.CertFile, cert.KeyFile)))
	config = strings.NewReplacer("bind :443", "bind "+addr, "/etc/haproxy/ops.example.com.pem", pem, "127.0.0.1:9883", s.admin).Replace(config)
	testbed.StartProcess(s.t, []string{addr}, testbed.Need(s.t, "haproxy"), "-db", "-f", testbed.WriteFile(s.t, dir, "haproxy.cfg", "global\nmaxconn 100\n"+config))
	return fmt.Sprintf("https://%s:%d", publicName, testca.Port(addr))
}

// traceAndKick uses a stream and a POST, which are what a proxy is most likely to break.
func (s *scene) traceAndKick(address string) {
	s.t.Helper()
	device := s.connect(relayed("valve"))
	s.load(address + "#view=clients&q=valve&token=" + s.api.Token)
	s.press("#client-list a", "valve")
	s.startTrace()
	device.Publish("valves/1", 0, "open")
	s.AwaitText("#trace-log", "valves/1")
	s.press("#client-actions button", "Kick")
	s.confirm("Kick valve?")
	device.ExpectClose()
}

func TestHTTPS(t *testing.T) {
	t.Parallel()
	cert := testca.New(t, "root").Server(pki.ECDSA, publicName, "127.0.0.1")
	key := sha256.Sum256(cert.Leaf.RawSubjectPublicKeyInfo)
	hosts := regexp.MustCompile("hosts = .*\n").FindString(guideBlock(t, "toml"))
	s := newScene(t, hosts, chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(key[:])), chromium.Resolve(publicName))

	s.run("on the node itself, from a phone", func(s *scene) {
		s.node = startNode(s.t, s.broker, cert.TOML())
		s.Resize(chromium.Phone)
		s.traceAndKick("https://" + s.admin + "/")
	})

	s.run("behind the guide's proxy, without the final slash", func(s *scene) {
		s.Resize(chromium.Desktop)
		origin := s.startHAProxy(guideBlock(s.t, "haproxy"), cert)
		s.traceAndKick(origin + "/mqttwall")
		s.Await(`location.pathname === "/mqttwall/" && location.hash === "#view=client&id=valve"`)
		s.wantNo("#unloaded", "")
		s.Await(`(fetch("metrics").then((answer) => { window.metricsStatus = answer.status }), window.metricsStatus === 403)`)

		// The proxy now answers in the node's place.
		s.wall.Kill()
		s.AwaitText("#problem", "No contact with the node")
		s.wall.Start()
	})

	s.run("behind a proxy that does not add the slash", func(s *scene) {
		careless := regexp.MustCompile(".*redirect.*\n").ReplaceAllString(guideBlock(s.t, "haproxy"), "")
		careless = strings.NewReplacer("path_beg /mqttwall/", "path_beg /mqttwall", "/mqttwall/(.*)", "/mqttwall/?(.*)").Replace(careless)
		s.load(s.startHAProxy(careless, cert) + "/mqttwall")
		s.AwaitText("#unloaded", "its address must end in a slash")
	})
}
