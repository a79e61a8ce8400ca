package differential_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// statePrefix starts the topics that carry state, of which only the last value matters.
	statePrefix = "state/"
	// inspector is the user that reads the retained messages.
	inspector  = "inspector"
	firstToken = "token-0"
)

// world is one run of a scenario: clients, then perhaps mqttwall, then perhaps
// a network that can fail, then a broker of its own. Only the test's goroutine uses it.
type world struct {
	scenario
	t       *testing.T
	random  *rand.Rand // drawn from alike in both runs, so never in a way that depends on an outcome
	broker  broker
	network *rig.Forwarder
	wall    *testbed.Wall // nil in the direct run
	links   links         // empty in the direct run
	door    string        // where the fleet connects
	clients []*client
	act     func()
	fault   *fault // nil in the calm

	passwords   map[string]string
	truth       map[string]string // what each state topic should say
	ledger      *ledger
	conditions  map[fact]func() bool
	versionDeck []int // indexes into allVersions
	serial      int
	echoes      int
}

func newWorld(t *testing.T, s scenario) *world {
	w := &world{
		scenario: s, t: t,
		random:    rand.New(rand.NewPCG(s.seed, uint64(crc32.ChecksumIEEE([]byte(s.broker.name+s.fleet.name))))),
		passwords: map[string]string{inspector: "secret", linkUser: "secret"}, truth: map[string]string{},
		ledger: &ledger{facts: map[fact]bool{}}, conditions: map[fact]func() bool{},
	}
	w.act = s.fleet.build(w)
	w.broker = s.broker.start(t, maps.Clone(w.passwords))
	w.door = w.broker.addr()
	if s.faults.needsNetwork {
		w.network = testbed.Forward(t, w.door)
		w.door = w.network.Addr()
	}
	return w
}

func (w *world) addWall(l links, config string) {
	w.wall, w.links = testbed.NewWall(w.t), l
	w.wall.Listens = nil // The clients try until it listens.
	w.wall.Configure(w.wall.Config(w.door, w.scenario.broker.translationKeys()+w.withLinks(config)))
	w.wall.Start()
	w.door = w.wall.Addr
	for _, c := range w.clients {
		c.speaks = c.writtenFor
	}
}

func (w *world) close() {
	for _, c := range w.clients {
		c.powerOff()
	}
}

// play runs the script, until reached returns false.
func (w *world) play(reached func(checkpoint) bool) {
	w.wake(w.clients...)
	w.act()
	at := checkpoint{calm: true}
	if !reached(at) {
		return
	}
	for _, i := range w.random.Perm(len(w.faults.faults)) {
		w.fault = &w.faults.faults[i]
		w.fault.around(w, w.act)
		if at = (checkpoint{at.number + 1, w.fault.name, false}); !reached(at) {
			return
		}
		w.fault = nil
		w.act()
		if at = (checkpoint{at.number + 1, at.fault, true}); !reached(at) {
			return
		}
	}
}

// add makes a client, which speaks the broker's nearest version until addWall.
func (w *world) add(id string, p profile) *client {
	w.passwords[id] = firstToken
	version := w.drawVersion(p)
	c := newClient(id, version, w.scenario.broker.nearest(version), p, w.ledger)
	w.clients = append(w.clients, c)
	return c
}

// addMany makes name-1 to name-count. In the filters, {id} stands for each one's id.
func (w *world) addMany(name string, count int, p profile) (clients []*client) {
	for i := range count {
		id, own := fmt.Sprint(name, "-", i+1), p
		own.filter = strings.ReplaceAll(p.filter, "{id}", id)
		clients = append(clients, w.add(id, own))
	}
	return clients
}

func (w *world) pick(clients []*client) *client { return clients[w.random.IntN(len(clients))] }

func (w *world) running() []*client {
	return slices.DeleteFunc(slices.Clone(w.clients), func(c *client) bool { return !c.isOn() })
}

func (w *world) calm() bool { return w.fault == nil }

// wake switches clients on. In the calm, it waits until they have subscribed.
func (w *world) wake(clients ...*client) {
	for _, c := range clients {
		addr := w.door
		if c.besideBroker {
			addr = w.broker.addr()
		}
		c.powerOn(addr, w.passwords[c.id])
		if c.announces {
			w.truth[statusTopic(c.id)] = online
		}
	}
	w.settleIfCalm()
}

func (w *world) settleIfCalm() {
	if !w.calm() {
		return
	}
	if stuck := w.settle(testbed.Patience); len(stuck) > 0 {
		w.t.Fatalf("stuck between faults (through mqttwall: %t):%s", w.wall != nil, summary(stuck))
	}
}

// unplug ends a client without a DISCONNECT, so that its will is due.
func (w *world) unplug(c *client) {
	c.powerOff()
	w.truth[statusTopic(c.id)] = offline
}

// next returns a payload that no other message of the run has.
func (w *world) next() string {
	w.serial++
	return fmt.Sprint(w.serial)
}

// send has a client publish messages, now or when it has a connection again.
func (w *world) send(c *client, topic string, qos packet.QoS, count int) {
	for range count {
		c.publish(probe.Message(topic, qos, w.next()))
	}
}

// set has a client publish a new retained value.
func (w *world) set(c *client, topic string, qos packet.QoS) {
	w.truth[topic] = w.next()
	c.publish(retainedMessage(topic, qos, w.truth[topic]))
}

// awaitAttempts waits until each client has either handed over all that it has
// to send, or failed to connect.
func (w *world) awaitAttempts(clients []*client) {
	for _, c := range clients {
		before := c.failedAttempts()
		testbed.Eventually(w.t, c.id+" to send its messages or fail to connect", func() bool {
			return c.isIdle() || c.failedAttempts() > before
		})
	}
}
