// Package sharedlink_test drives the built binary with links = "shared".
package sharedlink_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	v311, v5 = packet.V311, packet.V5
	shared   = "links = \"shared\"\nshared_topics = [\"cmd/#\", \"chat\"]\n"
	wolf     = "profile = \"wolfmqtt-2.0\"\n"
	only311  = "versions = [\"3.1.1\"]\n"
)

// scene is mqttwall in front of one broker.
type scene struct {
	*testbed.Wall
	t          *testing.T
	brokerAddr string
	admin      string
	// broker is nil in front of mosquitto.
	broker *lenient.Server
	// profile is what the upstream's table always has.
	profile string
}

// start takes config that begins inside the table of the one upstream.
func start(t *testing.T, brokerAddr, profile, config string) *scene {
	t.Helper()
	s := &scene{Wall: testbed.NewWall(t), t: t, brokerAddr: brokerAddr, admin: testbed.Addr(t), profile: profile}
	s.Listens = append(s.Listens, s.admin)
	s.Configure(s.config(config))
	s.Start()
	return s
}

func (s *scene) config(config string) string {
	if !strings.Contains(config, "[policy]") {
		config += "\n[policy]\ndefault = \"allow\""
	}
	return s.Config(s.brokerAddr, fmt.Sprintf("%s%s\n[admin]\nlisten = %q\n", s.profile, config, s.admin))
}

func onLenient(t *testing.T, options lenient.Options, profile, config string) *scene {
	t.Helper()
	broker := testbed.StartLenient(t, options)
	s := start(t, broker.Addr(), profile, config)
	s.broker = broker
	return s
}

// onWolf has a broker with eight connections and no queue.
func onWolf(t *testing.T, config string) *scene {
	t.Helper()
	faults := lenient.WolfMQTT()
	faults.MaxClients = 8
	return onLenient(t, lenient.Options{Faults: faults}, wolf, config)
}

// onEachBroker runs test with the link up.
func onEachBroker(t *testing.T, test func(t *testing.T, s *scene)) {
	t.Parallel()
	mosquitto := func(profile string) func(*testing.T) *scene {
		return func(t *testing.T) *scene {
			return start(t, testbed.StartMosquitto(t, testbed.MosquittoOptions{}).Addr, profile, shared)
		}
	}
	for name, open := range map[string]func(*testing.T) *scene{
		"mosquitto": mosquitto(""), "mosquitto in 3.1.1": mosquitto(only311),
		"like wolfMQTT": func(t *testing.T) *scene { return onWolf(t, shared) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			s.waitUp()
			test(t, s)
		})
	}
}

func (s *scene) waitMetric(name string, value int) {
	s.t.Helper()
	testbed.WaitMetric(s.t, s.admin, fmt.Sprint("mqttwall_", name, " ", value))
}

func (s *scene) waitUp() {
	s.t.Helper()
	s.waitMetric(`shared_link_up{upstream="main"}`, 1)
}

func (s *scene) waitQueued(messages int) {
	s.t.Helper()
	s.waitMetric(`queued_messages{to="device",upstream="main"}`, messages)
}

func (s *scene) waitAway(sessions int) {
	s.t.Helper()
	s.waitMetric(`sessions{device="away",upstream="main"}`, sessions)
}

func (s *scene) inspect(clientID string) (session api.SessionDetail) {
	s.t.Helper()
	testbed.Must(s.t, json.Unmarshal([]byte(s.Do("sessions", "inspect", "--json", clientID)), &session))
	return session
}

// device connects with a persistent session, and subscribes at QoS 2.
func (s *scene) device(v packet.Version, clientID string, filters ...string) *testbed.Client {
	s.t.Helper()
	c := testbed.Connect(s.t, s.Addr, probe.Persistent(v, clientID))
	if len(filters) > 0 && slices.ContainsFunc(c.Subscribe(2, filters...), packet.Code.Failed) {
		s.t.Fatalf("%s was refused one of %q", clientID, filters)
	}
	return c
}

func (s *scene) resume(v packet.Version, clientID string) *testbed.Client {
	s.t.Helper()
	return testbed.Resume(s.t, s.Addr, probe.Persistent(v, clientID))
}

// sleepers leaves so many sessions, each on a topic of its own and on cmd/all.
func (s *scene) sleepers(count int) {
	s.t.Helper()
	for i := range count {
		s.device(v311, fmt.Sprint("meter", i), fmt.Sprint("cmd/meter", i), "cmd/all").Raw.Disconnect()
	}
	s.waitAway(count)
}

// office is a client of the broker itself.
func (s *scene) office(filters ...string) *testbed.Client {
	s.t.Helper()
	c := testbed.Connect(s.t, s.brokerAddr, probe.Clean(v311, "office"))
	if len(filters) > 0 {
		c.Subscribe(2, filters...)
	}
	return c
}

func (s *scene) expectRefusal(connect packet.Connect, want packet.Code) {
	s.t.Helper()
	_, err := testbed.Dial(s.t, s.Addr).Raw.Connect(connect)
	if refusal, refused := errors.AsType[*probe.RefusedError](err); !refused || refusal.Code != want {
		s.t.Fatalf("got %v, want a refusal with %v", err, want)
	}
}

// receivers returns the client ids under which the shared link has subscribed to a filter.
func (s *scene) receivers(filter string) (clientIDs []string) {
	for _, f := range s.broker.Received(packet.CONNECT) {
		if id := string(f.Connect.ClientID); strings.HasPrefix(id, sharedlink.ClientIDPrefix) && !f.Connect.CleanStart &&
			slices.Contains(s.broker.Session(id).Filters, filter) && !slices.Contains(clientIDs, id) {
			clientIDs = append(clientIDs, id)
		}
	}
	return clientIDs
}

func subscribeWith(t *testing.T, c *testbed.Client, id uint32, filter packet.Subscription) {
	t.Helper()
	var properties packet.Properties
	if id > 0 {
		properties = properties.WithUint(packet.SubscriptionIdentifier, id)
	}
	codes, err := c.Raw.SubscribeWith(properties, filter)
	testbed.Must(t, err)
	if codes[0].Failed() {
		t.Fatalf("%s was refused with %v", filter.Filter, codes[0])
	}
}

func retain(t *testing.T, c *testbed.Client, topic, payload string) {
	t.Helper()
	m := probe.Message(topic, 1, payload)
	m.Retain = true
	testbed.Must(t, c.Raw.Publish(m))
}

// next requires the payload, and acknowledges the message.
func next(t *testing.T, c *testbed.Client, payload string) packet.Publish {
	t.Helper()
	m := c.Peek(payload)
	testbed.Must(t, c.Raw.Acknowledge(m))
	return m
}
