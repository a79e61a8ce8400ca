package logins_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestANodeTakesItsAddressesAndSecretsFromTheEnvironment(t *testing.T) {
	s := newSite(t)
	environment := []string{
		"env", "LISTEN=mqtt://" + s.Addr, "BROKER=mqtt://" + s.broker.Addr, "BROKER_PASSWORD=wall-secret", "ADMIN=" + s.admin,
		"ADMIN_TOKEN=a-long-admin-secret", "STORE_KEY=" + testbed.Run(t, testbed.Binary(t), "store", "new-key"),
	}
	s.Command = slices.Concat(environment, s.Command)
	s.Configure(`[[listener]]
		url_env = "LISTEN"
		[[upstream]]
		url_env = "BROKER"
		username = "wall"
		password_env = "BROKER_PASSWORD"
		[admin]
		listen_env = "ADMIN"
		token_env = "ADMIN_TOKEN"
		[store]
		key_env = "STORE_KEY"
		` + passwords)
	s.Start()
	testbed.Connect(t, s.Addr, as(probe.Persistent(packet.V311, "meter"), "ann")).Raw.Disconnect()
	s.Stop()
	s.Start()
	s.awaitLinksUp(1) // so the stored login has opened
	if listed := testbed.Run(t, "env", slices.Concat(environment[1:], []string{testbed.Binary(t), "sessions", "list", "--config", s.ConfigPath})...); !strings.Contains(listed, "meter") {
		t.Error(listed)
	}
	for _, name := range []string{"store.key", "admin.token"} {
		if _, err := os.Stat(filepath.Join(s.Dir, "data", name)); err == nil {
			t.Error("it has made", name)
		}
	}
}
