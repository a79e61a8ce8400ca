package logins_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// shortLife leaves a loaded machine time to connect.
const shortLife = 5 * time.Second

func TestAConnectionEndsWithItsTokenAndTheSessionGoesOn(t *testing.T) {
	s := startSite(t, asWall+tokens+"disconnect_on_expiry = false")
	brief := token(t, "meter-7", shortLife, nil)
	lasting := testbed.Connect(t, s.Addr, probe.Login(probe.Clean(packet.V5, "lasting"), "any", brief))
	s.Reload(s.config(asWall + tokens))
	brief, hello := token(t, "meter-7", shortLife, nil), probe.Persistent(packet.V5, "held")
	relayed, held := testbed.Connect(t, s.Addr, probe.Login(probe.Clean(packet.V5, "relayed"), "any", brief)), testbed.Connect(t, s.Addr, probe.Login(hello, "any", brief))
	held.Subscribe(1, "t")
	requireDisconnect(t, relayed, packet.MaximumConnectTime)
	requireDisconnect(t, held, packet.MaximumConnectTime)
	s.WaitAudit(testbed.Record{"rule": "auth.expired", "username": "meter-7"})
	lasting.Ping()

	// The link logs in again, long after the token could.
	s.broker.Stop()
	s.awaitLinksUp(0)
	s.broker.Start()
	s.awaitLinksUp(1)
	s.atBroker().Publish("t", 1, "while asleep")
	refuses(t, s.Addr, probe.Login(hello, "any", brief), packet.BadUsernameOrPassword)
	refuses(t, s.Addr, probe.Login(hello, brief, "in the wrong field"), packet.BadUsernameOrPassword)
	refuses(t, s.Addr, probe.Login(hello, "meter-7", token(t, "meter-8", time.Hour, nil)), packet.NotAuthorized)
	testbed.Resume(t, s.Addr, probe.Login(hello, "other", token(t, "meter-7", time.Hour, nil))).Receive("while asleep")
}

func TestATokenInTheUserNameReachesNoLog(t *testing.T) {
	onBothPaths(t, func(t *testing.T, hello func(string) packet.Connect) {
		s := startSite(t, asWall+passwords+tokens+"token_in = 'username'")
		good := token(t, "meter-7", time.Hour, nil)
		device := testbed.Connect(t, s.Addr, probe.Login(hello("device"), good, ""))
		testbed.Connect(t, s.Addr, as(hello("by-password"), "ann"))
		for _, bad := range []string{token(t, "meter-7", -time.Hour, nil), good[:len(good)-50], "Bearer " + good} {
			refuses(t, s.Addr, probe.Login(hello("stranger"), bad, ""), packet.BadUsernameOrPassword)
		}
		second := probe.Login(hello("device"), good, "")
		testbed.Must(t, device.Raw.SendRaw(second.Append(nil)))
		s.WaitAudit(testbed.Record{"event": "violation", "username": "meter-7"})
		faulty := probe.Login(hello("faulty\x00"), good, "")
		testbed.Must(t, testbed.Dial(t, s.Addr).Raw.SendRaw(faulty.Append(nil)))
		testbed.Eventually(t, "the second violation", func() bool { return len(s.Audit(testbed.Record{"event": "violation"})) > 1 })
	})
}

func TestRulesAndRoutesSeeTheTokensIdentity(t *testing.T) {
	onBothPaths(t, func(t *testing.T, hello func(string) packet.Connect) {
		s, other := newSite(t), testbed.StartMosquitto(t, testbed.MosquittoOptions{})
		s.start(fmt.Sprintf(`name = 'main'
			[[upstream]]
			name = 'meters'
			url = 'mqtt://%s'
			[[route]]
			upstream = 'meters'
			usernames = ['meter-*']
			[policy]
			default = 'deny'
			[[rule]]
			action = 'allow'
			on = ['connect', 'subscribe']
			claims = { roles = ['meter'] }
			topics = ['sites/{claim.site}/{username}']
			`, other.Addr) + tokens)
		s.broker = other
		device := testbed.Connect(t, s.Addr, probe.Login(hello("device"), "admin", token(t, "meter-7", time.Hour, jwt.MapClaims{"roles": []string{"a", "meter"}, "site": 4})))
		s.brokerSaw("device", "meter-7")
		if codes := device.Subscribe(1, "sites/4/meter-7", "sites/5/meter-7", "sites/4/admin"); !slices.Equal(codes, []packet.Code{1, packet.NotAuthorized, packet.NotAuthorized}) {
			t.Error(codes)
		}
		refuses(t, s.Addr, probe.Login(hello("stranger"), "any", token(t, "meter-8", time.Hour, jwt.MapClaims{"roles": "guest"})), packet.NotAuthorized)
		refuses(t, s.Addr, probe.Login(hello("stranger"), "any", token(t, "meter-\x00", time.Hour, jwt.MapClaims{"roles": "meter"})), packet.BadUsernameOrPassword)
	})
}

func TestAServerThatIsDownLetsNobodyInAndBansNobody(t *testing.T) {
	var up atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var login struct{ Password string }
		if !up.Load() {
			panic(http.ErrAbortHandler)
		} else if json.NewDecoder(r.Body).Decode(&login) != nil || login.Password != "carl-secret" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	s := newSite(t)
	table, byKeys := s.listener("mqtt", "auth = ['jwt']")
	s.start(asWall + passwords + fmt.Sprintf("[auth.http]\nurl = %q\n[auth.jwt]\njwks_url = %[1]q\n[bans]\nfailed_logins = 2\n", server.URL) + table)
	hello := probe.Clean(packet.V311, "device")
	refuses(t, byKeys, probe.Login(hello, "any", token(t, "carl", time.Hour, nil)), packet.ServerUnavailable)
	refuses(t, s.Addr, as(hello, "carl"), packet.ServerUnavailable)
	s.WaitAudit(testbed.Record{"rule": "auth.unavailable", "username": "carl"})
	testbed.Connect(t, s.Addr, as(hello, "ann"))

	up.Store(true)
	testbed.Connect(t, s.Addr, as(hello, "carl"))
	for range 2 {
		refuses(t, s.Addr, as(hello, "dora"), packet.BadUsernameOrPassword)
	}
	s.WaitAudit(testbed.Record{"event": "banned", "username": "dora"})
}
