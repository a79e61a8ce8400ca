package session_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The fleet simulation runs several sessions on a shared link, on one node or two, in front of a
// faulty broker. A seed decides the set-up, the faults, and which of the things that could happen next does.

func TestFleetSimulation(t *testing.T) {
	t.Parallel()
	if *oneSeed != 0 {
		f, err := simulateFleet(*oneSeed, true)
		t.Log("\n" + strings.Join(f.trace, "\n"))
		if err != nil {
			t.Fatal(err)
		}
		return
	}
	reached, failures := map[string]bool{}, 0
	for seed := uint64(1); seed <= *seeds/4 && failures < 3; seed++ {
		f, err := simulateFleet(seed, false)
		if err != nil {
			failures++
			t.Errorf("%v\nrerun: go test ./internal/session -run TestFleetSimulation -v -steps %d -seed %d", err, *steps, seed)
		}
		maps.Copy(reached, f.reached)
	}
	for _, what := range []string{
		"a crash in a fan-out", "a sleeper is woken", "a body is swept", "a takeover", "a move", "a backlog is read", "a switch to own links", "a switch to the shared link",
		"shared.guilty", "broker.hung_up", "broker.refused", "shared.retired", "properties come back",
	} {
		if *seeds >= 2000 && *steps >= 200 && failures == 0 && !reached[what] {
			t.Errorf("no seed came as far as %s", what)
		}
	}
}

type fleet struct {
	rng     *rand.Rand
	now     time.Time
	step    int
	tracing bool
	trace   []string
	reached map[string]bool

	broker     *lenient.Core
	brokerDown bool
	saved      lenient.Snapshot
	wires      []*wire
	nodes      []*fleetNode
	devices    []*fleetDevice
	disk       map[store.SessionID]memoryDisk
	lastLink   store.SessionID
	settings   session.Settings
	hazards    []func()
	fleetLedger
}

var sharedTopics = []string{"t/#", "r/#"}

func (f *fleet) fail(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func (f *fleet) log(format string, args ...any) {
	if f.tracing {
		f.trace = append(f.trace, fmt.Sprintf("%4d %9.3fs  ", f.step, f.now.Sub(epoch).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (f *fleet) reach(what string) {
	f.reached[what] = true
	f.log("%s", what)
}

func (f *fleet) oneIn(n int) bool { return f.rng.IntN(n) == 0 }

func choose[T any](f *fleet, from ...T) T { return from[f.rng.IntN(len(from))] }

func simulateFleet(seed uint64, tracing bool) (f *fleet, err error) {
	f = &fleet{rng: rand.New(rand.NewPCG(seed, 2)), now: epoch, tracing: tracing, reached: map[string]bool{}, disk: map[store.SessionID]memoryDisk{}}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = fmt.Errorf("step %d: %s", f.step, cause)
		default:
			err = fmt.Errorf("step %d: panic: %v\n%s", f.step, cause, debug.Stack())
		}
	}()
	f.setUp()
	for range 5 * *steps {
		f.step++
		switch n := f.rng.IntN(100); {
		case n < 1:
			choose(f, f.hazards...)()
		case n < 5:
			f.work()
		case n < 97 && f.move():
		case n%2 == 0:
			f.work()
		default:
			f.pass(choose(f, time.Millisecond, time.Millisecond, 20*time.Millisecond, 200*time.Millisecond))
		}
	}
	f.calmDown()
	f.checkTheEnd()
	return f, nil
}

func (f *fleet) setUp() {
	odd := &world{rng: f.rng}
	faults := choose(f, lenient.Faults{}, lenient.WolfMQTT(), lenient.Mosquitto(), odd.oddFaults(), odd.oddFaults())
	// The guide rules out a broker with one connection a user. No link could get past a corrupt frame that is resent on each.
	faults.UsernameAsClientID, faults.NoResend = false, faults.NoResend || faults.MaxPacketSize > 0
	faults.HangUpOn, faults.RefusePublish = []string{"up/poison"}, []string{"up/refused"}
	faults.MaxClients = min(faults.MaxClients, 1) * 8
	f.broker = lenient.NewCore(lenient.Options{Faults: faults, Record: true})
	s := defaultSettings()
	s.Shared, s.MaxInflight, s.MaxMessages = true, choose(f, 1, 3, 16), 100_000
	b := &s.Broker
	b.MaxInflight, b.PublishWindow, b.MaxPacketSize, b.MaxFilters = choose(f, 1, 3, 16), choose(f, 2, 256), faults.MaxPacketSize, faults.MaxFilters
	b.QoS2AtPublish, b.DeliveryWindow = faults.QoS2AtPublish && f.oneIn(2), cmp.Or(faults.Window, b.DeliveryWindow)
	if describeBroker(b, faults); faults.CloseOnQoS2 {
		b.MaxQoS = 1
	}
	f.settings = s
	f.nodes = []*fleetNode{{fleet: f}}
	if f.oneIn(3) {
		f.nodes = append(f.nodes, &fleetNode{fleet: f, number: 1})
	}
	f.log("broker %+v", faults)
	f.log("limits %+v, %d nodes", *b, len(f.nodes))
	f.chooseHazards(faults)
	for _, n := range f.nodes {
		n.start()
	}
	f.settle(time.Second)
	for i := range 2 + f.rng.IntN(4) {
		f.devices = append(f.devices, newFleetDevice(f, i))
		f.devices[i].connect()
		f.settle(0)
		f.devices[i].subscribeForGood()
		f.settle(0)
	}
	f.settle(3 * time.Second)
}

// work is something that a client does.
func (f *fleet) work() {
	switch d := choose(f, f.devices...); {
	case f.oneIn(3):
		f.officePublishes()
	case d.wire == nil:
		if f.oneIn(3) {
			d.connect()
		}
	case d.accepted:
		d.act()
	}
}

// move does one of the things that are waiting to happen, and reports whether there was any.
func (f *fleet) move() bool {
	var moves []func()
	f.wires = slices.DeleteFunc(f.wires, (*wire).over)
	for _, w := range f.wires {
		moves = w.moves(moves)
	}
	for _, n := range f.nodes {
		moves = n.moves(moves)
	}
	if len(moves) > 0 {
		choose(f, moves...)()
	}
	return len(moves) > 0
}

func (f *fleet) pass(d time.Duration) {
	f.now = f.now.Add(d)
	if !f.brokerDown {
		f.fromBroker(f.broker.Tick(f.now))
	}
	for _, n := range f.nodes {
		n.ring()
	}
}

// settle runs without faults or work until nothing is left to do, and then for d.
func (f *fleet) settle(d time.Duration) {
	for end := f.now.Add(d); ; {
		for moves := 0; f.move(); moves++ {
			if f.step++; moves > 50_000 {
				f.fail("the work has no end")
			}
		}
		if !f.now.Before(end) {
			return
		}
		// Only a machine's deadline wakes it, so one that it fails to name shows as work that is never done.
		next := end
		for _, n := range f.nodes {
			next = clock.Earliest(next, n.deadline())
		}
		f.pass(min(max(next.Sub(f.now), time.Millisecond), time.Second))
	}
}

func (f *fleet) calmDown() {
	f.log("the faults end")
	f.brokerDown = false
	f.broker.Inject(packet.Publish{Topic: []byte(hugeTopic), Retain: true}, f.now)
	for _, n := range f.nodes {
		if n.storeFull = false; n.hub == nil {
			n.start()
		}
		n.followSpace()
	}
	for round := 0; round < 3 || !f.drained() || f.keepsABacklog(); round++ {
		if round == 30 {
			f.fail("the queues do not drain")
		}
		for _, d := range f.devices {
			if d.wire == nil {
				d.connect()
			}
		}
		f.settle(40 * time.Second)
	}
	for _, n := range f.nodes {
		n.sweep()
		n.sweep()
		f.settle(0)
	}
}

// keepsABacklog reports whether a link still has rows that go with time, and not with the sweep.
func (f *fleet) keepsABacklog() bool {
	const firstBacklogKey = 1 << 62
	for _, n := range f.nodes {
		for _, h := range n.hubs {
			if _, kept := f.disk[h.link][store.ToDevice][firstBacklogKey]; kept && h.RetiredAt().IsZero() {
				return true
			}
		}
	}
	return false
}

func (f *fleet) drained() bool {
	return !slices.ContainsFunc(f.devices, func(d *fleetDevice) bool {
		return !d.accepted || len(d.unacknowledged) > 0 || len(f.disk[d.session][store.ToDevice])+len(f.disk[d.session][store.ToBroker]) > 0
	})
}
