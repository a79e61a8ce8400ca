// Package policy_test drives the built binary through each kind of refusal.
package policy_test

import (
	"errors"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// scene is mqttwall in front of mosquitto, for clients of one version on one path.
type scene struct {
	*testing.T
	broker  *testbed.Mosquitto
	wall    *testbed.Wall
	version packet.Version
	held    bool
}

func newScene(t *testing.T, config string, version packet.Version, held bool) scene {
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Config: "set_tcp_nodelay true"})
	return scene{t, broker, testbed.StartWall(t, broker.Addr, config), version, held}
}

func onEachPath(t *testing.T, config string, play func(scene)) {
	onEachPathAt(t, []packet.Version{packet.V311, packet.V5}, config, play)
}

func onEachPathAt(t *testing.T, versions []packet.Version, config string, play func(scene)) {
	for path, held := range map[string]bool{"relayed": false, "held": true} {
		for _, version := range versions {
			t.Run(path+"-"+version.String(), func(t *testing.T) {
				t.Parallel()
				s := newScene(t, config, version, held)
				play(s)
				s.wall.WaitLog(`"path":"` + path + `"`)
			})
		}
	}
}

func (s scene) hello(id string) packet.Connect {
	if s.held {
		return probe.Persistent(s.version, id)
	}
	return probe.Clean(s.version, id)
}

func (s scene) connect(id string) *testbed.Client {
	s.Helper()
	return testbed.Connect(s.T, s.wall.Addr, s.hello(id))
}

func (s scene) paho(id string) (*testbed.Paho, error) {
	return testbed.TryPaho(s.T, s.wall.Addr, testbed.PahoOptions{Version: uint8(s.version), ClientID: id, Persistent: s.held})
}

// direct connects straight to the broker.
func (s scene) direct(id string) *testbed.Client {
	s.Helper()
	return testbed.Connect(s.T, s.broker.Addr, probe.Clean(packet.V5, id))
}

// watch sees all that reaches the broker.
func (s scene) watch() *testbed.Client {
	s.Helper()
	watcher := s.direct("watcher")
	watcher.Subscribe(1, "#")
	return watcher
}

func (s scene) reload(config string) {
	s.Helper()
	s.wall.Reload(s.wall.Config(s.broker.Addr, config))
}

func (s scene) denied(rule string) testbed.Record {
	s.Helper()
	return s.wall.WaitAudit(testbed.Record{"event": "denied", "rule": rule})
}

// pick gives the code that the scene's version uses.
func (s scene) pick(v3, v5 packet.Code) packet.Code {
	if s.version == packet.V5 {
		return v5
	}
	return v3
}

const subackFailure packet.Code = 0x80

// codeOf gives the code of a refusal, and Success for no error.
func codeOf(t *testing.T, err error) packet.Code {
	t.Helper()
	if refused, ok := errors.AsType[*probe.RefusedError](err); ok {
		return refused.Code
	}
	testbed.Must(t, err)
	return packet.Success
}

// refusal publishes m, and gives the code if it is refused.
func refusal(t *testing.T, c *testbed.Client, m packet.Publish) packet.Code {
	t.Helper()
	return codeOf(t, c.Raw.Publish(m))
}

// login gives the code with which a CONNECT is answered.
func (s scene) login(connect packet.Connect) packet.Code {
	s.Helper()
	_, err := testbed.Dial(s.T, s.wall.Addr).Raw.Connect(connect)
	return codeOf(s.T, err)
}

func (s scene) equal(what string, got, want packet.Code) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got code %#x, want %#x", what, uint8(got), uint8(want))
	}
}
