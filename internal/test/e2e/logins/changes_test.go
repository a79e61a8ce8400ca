package logins_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// early returns a connection that the listener has accepted, and that has sent no CONNECT.
func (s *site) early(addr string) net.Conn {
	conn := testbed.Dial(s.t, addr).Raw.Conn
	s.awaitMetric(`mqttwall_budget_used{budget="pending_logins"} 1`)
	return conn
}

func TestRenamingAListenerOpensNothing(t *testing.T) {
	s, ca := newSite(t), testca.New(t, "root")
	s.broker = testbed.StartMosquitto(t, testbed.MosquittoOptions{})
	openTable, open := s.listener("mqtt", "name = 'old-open'\nauth = []")
	secureTable, secure := s.listener("mqtts", "name = 'old-secure'\n[listener.tls]\n"+ca.Server(pki.ECDSA, "127.0.0.1").TOML())
	config := passwords + openTable + secureTable
	s.start(config)
	overTLS := func(conn net.Conn) *probe.Client {
		settings := ca.ClientTLS()
		settings.ServerName = "127.0.0.1"
		return probe.New(tls.Client(conn, settings))
	}
	hello, unverified := as(probe.Persistent(packet.V311, "meter"), "ann"), as(probe.Persistent(packet.V311, "other"), "carl")
	device := overTLS(testbed.Dial(t, secure).Raw.Conn)
	_, err := device.Connect(hello)
	testbed.Must(t, err)
	testbed.Connect(t, open, unverified).Raw.Disconnect()
	s.awaitMetric(`mqttwall_budget_used{budget="pending_logins"} 0`)
	early := s.early(secure)

	s.Reload(s.config(strings.ReplaceAll(config, "old-", "new-")))
	_, err = overTLS(early).Connect(probe.Login(hello, "ann", "wrong"))
	requireRefusal(t, err, packet.ServerUnavailable)
	refuses(t, open, probe.Login(hello, "ann", "wrong"), packet.NotAuthorized)
	testbed.Resume(t, open, unverified)
	testbed.Must(t, device.Ping())
	s.users("", "remove", "ann", "--file", "users")
	s.WaitAudit(testbed.Record{"rule": "auth.removed", "client_id": "meter"})
}

func TestAConnectionFromBeforeAReloadIsJudgedByTheNewKey(t *testing.T) {
	s := startSite(t, asWall+tokens)
	early := s.early(s.Addr)
	s.Reload(s.config(asWall + strings.Replace(tokens, "a secret", "another secret", 1)))
	_, err := probe.New(early).Connect(probe.Login(probe.Clean(packet.V311, "late"), "any", token(t, "ann", time.Hour, nil)))
	requireRefusal(t, err, packet.BadUsernameOrPassword)
}

func (s *site) secondUpstream(route string) string {
	broker := testbed.StartMosquitto(s.t, testbed.MosquittoOptions{Users: map[string]string{"wall": "wall-secret"}})
	return fmt.Sprintf("[[upstream]]\nname = 'second'\nurl = 'mqtt://%s'\n%s[[route]]\nupstream = 'second'\n%s\n", broker.Addr, asWall, route)
}

func TestATypedNameChoosesNoUpstreamsLogin(t *testing.T) {
	s, ca := newSite(t), testca.New(t, "root")
	table, addr := s.listener("mqtts", fmt.Sprintf("[listener.tls]\n%s\nclient_ca_file = %q", ca.Server(pki.ECDSA, "127.0.0.1").TOML(), ca.CertFile))
	second := s.secondUpstream("usernames = ['admin']")
	s.start("name = 'main'\n" + asWall + second + table)
	conn, err := (&tls.Dialer{Config: ca.ClientTLS(ca.Client("meter-7"))}).DialContext(t.Context(), "tcp", addr)
	testbed.Must(t, err)
	defer conn.Close()
	_, err = probe.New(conn).Connect(as(probe.Clean(packet.V311, "meter"), "admin"))
	testbed.Must(t, err)
	s.brokerSaw("meter", "wall")
}

func TestASessionKeepsTheLoginOfItsOwnUpstream(t *testing.T) {
	s := newSite(t)
	s.users("legacy-secret", "add", "legacy", "--file", "users")
	s.start(passwords)
	hello := as(probe.Persistent(packet.V311, "meter"), "legacy")
	testbed.Connect(t, s.Addr, hello).Raw.Disconnect()
	second := s.secondUpstream("client_ids = ['meter']")
	s.Reload(s.config("name = 'main'\n" + second + passwords))
	testbed.Resume(t, s.Addr, hello)
}

func TestLinksWaitWhileTheUpstreamHasNoLogin(t *testing.T) {
	s := newSite(t)
	s.users("legacy-secret", "add", "legacy", "--file", "users")
	s.start(asWall + passwords)
	asleep, awake := as(probe.Persistent(packet.V5, "asleep"), "ann"), as(probe.Persistent(packet.V5, "awake"), "legacy")
	testbed.Connect(t, s.Addr, asleep).Raw.Disconnect()
	device := testbed.Connect(t, s.Addr, awake)

	s.Reload(s.config(passwords))
	requireDisconnect(t, device, packet.ServerUnavailable)
	testbed.Resume(t, s.Addr, awake)
	s.brokerSaw("awake", "legacy")
	s.Stop()
	s.Start()
	s.awaitMetric(`mqttwall_paused_links{reason="credentials",upstream="main"} 1`)

	s.Reload(s.config(asWall + passwords))
	s.awaitLinksUp(2)
	if blamed := s.Audit(testbed.Record{"rule": "upstream.login"}); len(blamed) > 0 {
		t.Error(blamed)
	}
}

func TestAnObservedHookThatHangsKeepsNobodyOut(t *testing.T) {
	s := newSite(t)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	t.Cleanup(server.Close)
	s.start(fmt.Sprintf("[auth.http]\nmode = 'observe'\nurl = %q\ntimeout = '1m'", server.URL))
	testbed.Connect(t, s.Addr, as(probe.Clean(packet.V311, "device"), "legacy"))
	s.WaitAudit(testbed.Record{"rule": "auth.unavailable", "would_be": "deny"})
}

func TestASessionFromBeforeTokensWereKnownLosesTheTokenInItsName(t *testing.T) {
	t.Parallel()
	w, broker := testbed.NewWall(t), testbed.StartMosquitto(t, testbed.MosquittoOptions{})
	w.Configure(w.Config(broker.Addr, ""))
	w.Start()
	hello := probe.Login(probe.Persistent(packet.V311, "meter"), token(t, "meter-7", time.Hour, nil), "")
	testbed.Connect(t, w.Addr, hello).Raw.Disconnect()
	w.Stop()
	before := len(w.Log())
	w.Configure(w.Config(broker.Addr, tokens+"mode = 'observe'\ntoken_in = 'username'"))
	w.Start()
	testbed.Resume(t, w.Addr, hello)
	w.WaitAudit(testbed.Record{"rule": "auth.new_name", "action": "log", "client_id": "meter"})
	if w.Stop(); strings.Contains(w.Log()[before:], "eyJ") {
		t.Error("the token is still logged")
	}
}

func TestAFileThatIsEmptyByAccidentCostsNoLink(t *testing.T) {
	s := startSite(t, asWall+passwords)
	path := filepath.Join(s.Dir, "users")
	whole, err := os.ReadFile(path)
	testbed.Must(t, err)
	hello := as(probe.Persistent(packet.V5, "meter"), "ann")
	device := testbed.Connect(t, s.Addr, hello)
	testbed.Connect(t, s.Addr, as(probe.Persistent(packet.V5, "other"), "bob"))
	testbed.WriteFile(t, s.Dir, "users", "")
	requireDisconnect(t, device, packet.NotAuthorized)
	refuses(t, s.Addr, hello, packet.ServerUnavailable)
	s.Stop()
	s.Start()
	s.awaitLinksUp(2)

	onlyAnn, _, _ := strings.Cut(string(whole), "\n")
	testbed.WriteFile(t, s.Dir, "users", onlyAnn)
	s.WaitAudit(testbed.Record{"rule": "session.revoked", "client_id": "other"})
	s.awaitLinksUp(1)
}
