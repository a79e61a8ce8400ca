package logins_test

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestOnlyVerifiedClientsGetTheUpstreamsLogin(t *testing.T) {
	onBothPaths(t, func(t *testing.T, hello func(string) packet.Connect) {
		s, ca := newSite(t), testca.New(t, "devices")
		withTLS := fmt.Sprintf("[listener.tls]\n%s\nclient_ca_file = %q\nclient_auth = 'optional'", ca.Server(pki.ECDSA, "127.0.0.1").TOML(), ca.CertFile)
		plainTable, plain := s.listener("mqtt", "auth = []")
		guestTable, guests := s.listener("mqtt", "allow_anonymous = true")
		optionalTable, optional := s.listener("mqtts", "auth = []\n"+withTLS)
		eitherTable, either := s.listener("mqtts", "auth = ['certificate', 'password_file']\n"+withTLS)
		bothTable, both := s.listener("mqtts", withTLS)
		s.start(asWall + passwords + plainTable + guestTable + optionalTable + eitherTable + bothTable +
			"[[rule]]\nname = 'by-name'\naction = 'deny'\non = ['connect']\nusernames = ['admin']")
		overTLS := func(addr string, connect packet.Connect, certs ...testca.Cert) error {
			conn, err := (&tls.Dialer{Config: ca.ClientTLS(certs...)}).DialContext(t.Context(), "tcp", addr)
			testbed.Must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			_, err = probe.New(conn).Connect(connect)
			return err
		}

		// The broker gets their own logins, and judges those.
		refuses(t, plain, hello("stranger"), packet.NotAuthorized)
		refuses(t, plain, as(hello("stranger"), "ann"), packet.NotAuthorized)
		requireRefusal(t, overTLS(optional, hello("stranger")), packet.NotAuthorized)
		testbed.Connect(t, plain, as(hello("own"), "legacy"))
		s.brokerSaw("own", "legacy")

		testbed.Connect(t, guests, hello("guest"))
		s.brokerSaw("guest", "wall")
		refuses(t, guests, probe.Login(hello("stranger"), "ann", ""), packet.BadUsernameOrPassword)

		// The name that a client with a certificate types counts for nothing, so no rule sees it.
		cert := ca.Client("meter-7")
		testbed.Must(t, overTLS(optional, as(hello("optional"), "admin"), cert))
		s.brokerSaw("optional", "wall")
		testbed.Must(t, overTLS(either, as(hello("either"), "admin"), cert))
		testbed.Must(t, overTLS(either, as(hello("by-password"), "ann")))
		requireRefusal(t, overTLS(either, hello("stranger")), packet.NotAuthorized)
		requireRefusal(t, overTLS(both, as(hello("stranger"), "admin"), cert), packet.BadUsernameOrPassword)
	})
}

func TestANameThatIsVerifiedCannotBeTypedOnAnOpenListener(t *testing.T) {
	s := newSite(t)
	s.broker = testbed.StartMosquitto(t, testbed.MosquittoOptions{})
	table, open := s.listener("mqtt", "auth = []")
	s.start(passwords + table)
	hello := as(probe.Persistent(packet.V311, "meter"), "ann")
	testbed.Connect(t, s.Addr, hello).Raw.Disconnect()
	refuses(t, open, probe.Login(hello, "ann", "anything"), packet.NotAuthorized)
	s.WaitAudit(testbed.Record{"rule": "session.owner"})

	s.Reload(s.config(passwords + "mode = 'observe'\n" + table))
	testbed.Resume(t, s.Addr, hello)
}

func TestAWrongUpstreamPasswordIsAnOutageAndNobodysFault(t *testing.T) {
	const config = asWall + passwords + "[bans]\nfailed_logins = 2\n[sessions]\noffline_resume = '0s'"
	s := startSite(t, config)
	hello := as(probe.Persistent(packet.V311, "meter"), "ann")
	device := testbed.Connect(t, s.Addr, hello)
	device.Subscribe(1, "t")
	s.Stop()
	testbed.WriteFile(t, s.Dir, "broker.password", "outdated-secret")
	s.Start()
	s.WaitAudit(testbed.Record{"rule": "upstream.login", "client_id": "meter"})
	refuses(t, s.Addr, as(probe.Clean(packet.V311, "relayed"), "bob"), packet.ServerUnavailable)
	refuses(t, s.Addr, as(probe.Persistent(packet.V311, "new"), "bob"), packet.ServerUnavailable)
	if status := s.Trouble(); !strings.Contains(status, "refused its upstream's username") {
		t.Errorf("status must warn: %s", status)
	}
	testbed.Eventually(t, "the log to tell", func() bool { return strings.Contains(s.Log(), "logins are failing") })

	application := s.atBroker()
	application.Subscribe(1, "up")
	device = testbed.Resume(t, s.Addr, hello)
	device.Publish("up", 1, "stored")
	device.Raw.Disconnect()

	testbed.WriteFile(t, s.Dir, "broker.password", "wall-secret")
	s.Reload(s.config(config))
	application.Receive("stored")
	application.Publish("t", 1, "down")
	testbed.Resume(t, s.Addr, hello).Receive("down")
}

func TestAReturningDeviceCostsTheBrokerNoLogin(t *testing.T) {
	s := startSite(t, asWall+passwords)
	hello := as(probe.Persistent(packet.V311, "meter"), "ann")
	testbed.Connect(t, s.Addr, hello).Subscribe(1, "t")
	for range 3 {
		testbed.Resume(t, s.Addr, hello).Raw.Disconnect()
	}
	refuses(t, s.Addr, as(hello, "bob"), packet.NotAuthorized)
	s.atBroker()
	s.brokerSaw("application", "legacy")
	if logins := strings.Count(s.broker.Log(), "u'wall'"); logins != 1 {
		t.Errorf("the broker saw %d logins", logins)
	}
}

func TestEveryRefusedLoginIsAuditedAndCounted(t *testing.T) {
	s := startSite(t, "[[rule]]\nname = 'banned'\naction = 'deny'\non = ['connect']\nclient_ids = ['ruled']")
	refuses(t, s.Addr, as(probe.Clean(packet.V311, "relayed"), "ann"), packet.NotAuthorized)
	refuses(t, s.Addr, as(probe.Persistent(packet.V311, "held"), "ann"), packet.NotAuthorized)
	refuses(t, s.Addr, as(probe.Clean(packet.V311, "ruled"), "legacy"), packet.NotAuthorized)
	refuses(t, s.Addr, as(probe.Persistent(packet.V311, ""), "legacy"), packet.ClientIdentifierNotValid)
	testbed.Connect(t, s.Addr, as(probe.Clean(packet.V311, "admitted"), "legacy"))
	s.broker.Stop()
	refuses(t, s.Addr, as(probe.Clean(packet.V311, "relayed"), "legacy"), packet.ServerUnavailable)
	refuses(t, s.Addr, as(probe.Persistent(packet.V311, "held"), "legacy"), packet.ServerUnavailable)

	for _, cause := range []string{"broker.login", "session.login", "banned", "login.unanswered", "session.unverified"} {
		s.WaitAudit(testbed.Record{"event": "denied", "rule": cause})
		s.awaitMetric(fmt.Sprintf(`mqttwall_refused_logins_total{cause=%q,listener="mqtt://%s"} 1`, cause, s.Addr))
	}
	if causes := strings.Count(testbed.Scrape(t, s.admin), "\nmqttwall_refused_logins_total"); causes != 7 { // with the check's, and auth.refused at 0
		t.Errorf("%d causes are counted", causes)
	}
	s.awaitMetric(fmt.Sprintf(`mqttwall_connections_total{listener="mqtt://%s",path="relayed"} 1`, s.Addr))
}
