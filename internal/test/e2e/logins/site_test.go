// Package logins_test checks logins at the edge through the built binary, in front of a real mosquitto.
package logins_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	signingSecret = "a secret of at least thirty-two bytes"

	// Each of these follows the upstream's url.
	asWall    = "username = 'wall'\npassword_file = 'broker.password'\n"
	passwords = "[auth]\npassword_file = 'users'\n"
	tokens    = "[auth.jwt]\nsecret = '" + signingSecret + "'\n"
)

// site is mqttwall with the users ann and bob, in front of a broker that knows only wall and legacy.
type site struct {
	*testbed.Wall
	t      *testing.T
	broker *testbed.Mosquitto
	admin  string
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{Wall: testbed.NewWall(t), t: t, admin: testbed.Addr(t)}
	s.broker = testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: map[string]string{"wall": "wall-secret", "legacy": "legacy-secret"}})
	s.Listens = append(s.Listens, s.admin)
	testbed.WriteFile(t, s.Dir, "broker.password", "wall-secret\n")
	users := testbed.WriteFile(t, s.Dir, "users", "")
	for _, name := range []string{"ann", "bob"} {
		testbed.Run(t, "mosquitto_passwd", "-b", users, name, name+"-secret")
	}
	t.Cleanup(s.requireNoSecretInLogs)
	return s
}

func startSite(t *testing.T, config string) *site {
	t.Helper()
	return newSite(t).start(config)
}

func (s *site) start(config string) *site {
	s.Configure(s.config(config))
	s.Start()
	return s
}

func (s *site) config(extra string) string {
	return s.Config(s.broker.Addr, fmt.Sprintf("%s\n[admin]\nlisten = %q\n", extra, s.admin))
}

// listener returns the table of a further one, and its address.
func (s *site) listener(scheme, keys string) (table, addr string) {
	addr = testbed.Addr(s.t)
	s.Listens = append(s.Listens, addr)
	return fmt.Sprintf("[[listener]]\nurl = '%s://%s'\n%s\n", scheme, addr, keys), addr
}

func (s *site) requireNoSecretInLogs() {
	audit, _ := os.ReadFile(s.AuditPath)
	for _, secret := range []string{"-secret", "eyJ", fmt.Sprintf("%x", "eyJ"), fmt.Sprintf("%x", "-secret")} {
		if strings.Contains(s.Log()+string(audit)+s.broker.Log(), secret) {
			s.t.Errorf("a log has %q", secret)
		}
	}
}

func (s *site) users(password string, args ...string) {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), testbed.Binary(s.t), append([]string{"users"}, args...)...)
	command.Dir, command.Stdin = s.Dir, strings.NewReader(password)
	if output, err := command.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, output)
	}
}

func (s *site) awaitMetric(line string) {
	s.t.Helper()
	testbed.WaitMetric(s.t, s.admin, line)
}

func (s *site) awaitLinksUp(count int) {
	s.t.Helper()
	s.awaitMetric(fmt.Sprintf(`mqttwall_links{state="up",upstream="main"} %d`, count))
}

func (s *site) atBroker() *testbed.Client {
	return testbed.Connect(s.t, s.broker.Addr, as(probe.Clean(packet.V311, "application"), "legacy"))
}

// brokerSaw requires that the broker's log has a client id under a user name.
func (s *site) brokerSaw(id, username string) {
	s.t.Helper()
	testbed.Eventually(s.t, id+" to log in as "+username, func() bool {
		for line := range strings.Lines(s.broker.Log()) {
			if strings.Contains(line, " as "+id+" (") && strings.Contains(line, "u'"+username+"'") {
				return true
			}
		}
		return false
	})
}

func as(connect packet.Connect, name string) packet.Connect {
	return probe.Login(connect, name, name+"-secret")
}

func refuses(t *testing.T, addr string, connect packet.Connect, want packet.Code) {
	t.Helper()
	_, err := testbed.Dial(t, addr).Raw.Connect(connect)
	requireRefusal(t, err, want)
}

func requireRefusal(t *testing.T, err error, want packet.Code) {
	t.Helper()
	if refusal, ok := errors.AsType[*probe.RefusedError](err); !ok || packet.ConnackCode(packet.V5, refusal.Code) != want {
		t.Fatalf("got %v, want a refusal with %v", err, want)
	}
}

func requireDisconnect(t *testing.T, c *testbed.Client, want packet.Code) {
	t.Helper()
	if code := c.Expect(packet.DISCONNECT).Raw[2]; packet.Code(code) != want {
		t.Errorf("disconnected with %v, want %v", packet.Code(code), want)
	}
	c.ExpectClose()
}

// onBothPaths gives a test a 5.0 CONNECT that is relayed, and then one that is held.
func onBothPaths(t *testing.T, test func(t *testing.T, hello func(id string) packet.Connect)) {
	t.Parallel()
	for path, connect := range map[string]func(packet.Version, string) packet.Connect{"relayed": probe.Clean, "held": probe.Persistent} {
		t.Run(path, func(t *testing.T) { test(t, func(id string) packet.Connect { return connect(packet.V5, id) }) })
	}
}

func token(t *testing.T, subject string, lasts time.Duration, more jwt.MapClaims) string {
	claims := jwt.MapClaims{"sub": subject, "exp": time.Now().Add(lasts).Unix()}
	maps.Copy(claims, more)
	text, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(signingSecret))
	testbed.Must(t, err)
	return text
}
