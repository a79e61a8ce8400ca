package translation_test

import (
	"fmt"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// login is what a test chooses of a CONNECT.
type login struct {
	user, password string
	persistent     bool
	will           *testbed.Message
}

var (
	clean      = login{user: user, password: password}
	persistent = login{user: user, password: password, persistent: true}
)

// firmware is a client library that speaks one version.
type firmware struct {
	id      string // its client id, and the first level of its topics
	version uint8
	try     func(t *testing.T, addr string, l login) (device peer, sessionPresent bool, err error)
}

func (f firmware) connect(t *testing.T, addr string, l login) peer {
	t.Helper()
	device, _, err := f.try(t, addr, l)
	testbed.Must(t, err)
	return device
}

func paho(version uint8) firmware {
	id := fmt.Sprint("paho-", versionNames[version])
	return firmware{id, version, func(t *testing.T, addr string, l login) (peer, bool, error) {
		client, err := testbed.TryPaho(t, addr, testbed.PahoOptions{
			Version: version, ClientID: id, Username: l.user, Password: l.password, Persistent: l.persistent, Will: l.will,
		})
		return client, err == nil && client.SessionPresent, err
	}}
}

func mqttJS(node *testbed.MQTTJS, version uint8) firmware {
	id := fmt.Sprint("mqttjs-", versionNames[version])
	return firmware{id, version, func(t *testing.T, addr string, l login) (peer, bool, error) {
		client, err := node.Try(t, addr, testbed.JSOptions{
			Version: version, ClientID: id, Username: l.user, Password: l.password, Persistent: l.persistent, Will: l.will,
		})
		return client, err == nil && client.SessionPresent, err
	}}
}

func allFirmware(t *testing.T) (all []firmware) {
	node := testbed.StartMQTTJS(t)
	for _, version := range []uint8{v31, v311, v5} {
		all = append(all, paho(version), mqttJS(node, version))
	}
	return all
}

// eachFirmware runs test for each library in each version, all in one scene.
func eachFirmware(t *testing.T, test func(t *testing.T, s scene, f firmware)) {
	t.Parallel()
	s := newScene(t, "")
	for _, f := range allFirmware(t) {
		t.Run(f.id, func(t *testing.T) { test(t, s, f) })
	}
}
