package session_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The simulation runs one machine between a device, a faulty broker and a store
// that crashes. A seed decides all: the set-up, the faults, and which of the
// things that could happen next does.
var (
	seeds   = flag.Uint64("seeds", 2000, "how many seeds to simulate")
	oneSeed = flag.Uint64("seed", 0, "simulate only this seed, and print its trace")
	steps   = flag.Int("steps", 200, "steps with faults in each seed")
)

func TestSimulation(t *testing.T) {
	t.Parallel()
	if *oneSeed != 0 {
		w, err := simulate(*oneSeed, true)
		t.Log("\n" + strings.Join(w.trace, "\n"))
		if err != nil {
			t.Fatal(err)
		}
		return
	}
	const shards = 4
	for shard := range uint64(shards) {
		t.Run(fmt.Sprint("shard", shard), func(t *testing.T) {
			t.Parallel()
			reached, failures := map[string]bool{}, 0
			for seed := shard + 1; seed <= *seeds; seed += shards {
				w, err := simulate(seed, false)
				if err != nil {
					t.Errorf("%v\nrerun: go test ./internal/session -run TestSimulation -steps %d -seed %d", err, *steps, seed)
					if failures++; failures == 3 {
						return
					}
				}
				for name := range w.notices {
					reached[name] = true
				}
			}
			for _, name := range []string{"queue.overflow", "broker.refused", "session.offline_resume", "session.expiry", "link.refused", "link.store_full",
				"session.reconnect", "session.no_screening", "link.shed", "link.new_address", "echo withheld", "copy withheld",
				"3.1 as 3.1.1", "3.1 as 5.0", "3.1.1 as 3.1", "3.1.1 as 5.0", "5.0 as 3.1", "5.0 as 3.1.1"} {
				if *seeds >= 2000 && *steps >= 200 && !reached[name] {
					t.Errorf("no seed came as far as %s", name)
				}
			}
		})
	}
}

func TestASeedRunsTheSameWayTwice(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		first, _ := simulate(seed, true)
		second, _ := simulate(seed, true)
		if len(first.trace) == 0 || strings.Join(first.trace, "\n") != strings.Join(second.trace, "\n") {
			t.Fatalf("seed %d ran two ways", seed)
		}
	}
}

type world struct {
	rng     *rand.Rand
	now     time.Time
	step    int
	tracing bool
	trace   []string

	driver
	ledger
	device simDevice

	broker     *lenient.Core
	brokerDown bool
	saved      lenient.Snapshot
	// hazards are the faults of this seed. Few at a time reach deeper than all at once.
	hazards []func(*world)
}

type failure string

func (w *world) fail(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func (w *world) log(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%4d %9.3fs  ", w.step, w.now.Sub(epoch).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }

func simulate(seed uint64, tracing bool) (w *world, err error) {
	w = &world{rng: rand.New(rand.NewPCG(seed, 0)), now: epoch, tracing: tracing, ledger: newLedger()}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = fmt.Errorf("step %d: %s", w.step, cause)
		default:
			err = fmt.Errorf("step %d: panic: %v\n%s", w.step, cause, debug.Stack())
		}
	}()
	w.setUp()
	for range *steps {
		w.step++
		switch n := w.rng.IntN(100); {
		case n < 4:
			pick(w, w.hazards...)(w)
		case n < 80 && w.move():
		case n%5 == 0:
			w.pass(pick(w, time.Millisecond, 50*time.Millisecond, 300*time.Millisecond, time.Second))
		default:
			w.work()
		}
	}
	w.calmDown()
	return w, nil
}

func (w *world) setUp() {
	faults := pick(w, lenient.Faults{}, lenient.WolfMQTT(), lenient.Mosquitto(), w.oddFaults(), w.oddFaults())
	// No link could get past a corrupt frame that is resent on each of them.
	faults.NoResend = faults.NoResend || faults.MaxPacketSize > 0
	faults.HangUpOn, faults.RefusePublish, faults.RefuseSubscribe = []string{"up/poison"}, []string{"up/refused"}, []string{"refused"}
	w.broker = lenient.NewCore(lenient.Options{Faults: faults, Users: map[string]string{"ann": "secret", "eve": "hers"}, Record: true})
	w.disk = memoryDisk{}

	s := defaultSettings()
	s.MaxMessages, s.MaxBytes, s.MaxInflight = pick(w, 2, 5, 1000), pick[int64](w, 100, 1<<20, 1<<20), pick(w, 1, 3, 16)
	s.MaxAge, s.ResendAfter = pick(w, 0, 0, 20*time.Second), pick(w, 0, 0, time.Second)
	s.Expiry, s.WillGrace = pick(w, time.Minute, 24*time.Hour, 24*time.Hour), pick(w, 0, 0, 5*time.Second)
	s.DropNewest, s.ReplaceOwner = w.oneIn(3), w.oneIn(6)
	b := &s.Broker
	b.MaxInflight, b.MaxPacketSize, b.MaxFilters = pick(w, 1, 3, 16), faults.MaxPacketSize, pick(w, 0, faults.MaxFilters)
	b.QoS2AtPublish, b.KeepsState = faults.QoS2AtPublish && w.oneIn(2), w.oneIn(4)
	b.SkipScreening = w.oneIn(5)
	describeBroker(b, faults)
	if w.oneIn(3) {
		b.CopyPerSubscription = 0
	}
	if faults.CloseOnQoS2 {
		b.MaxQoS = 1
	}
	w.host = newHost()
	s.Host, s.AfterOutage = w.host, pick(w, session.StayConnected, session.ReconnectIfAnnounced, session.ReconnectAll)
	s.UpstreamLogin = w.oneIn(4)
	w.settings = s

	w.device = simDevice{version: w.someVersion(), bridge: w.oneIn(6), password: "secret", receipts: map[packet.ID]*message{}}
	w.hazards = []func(*world){(*world).cutAny}
	for _, hazard := range hazards {
		if w.oneIn(3) {
			w.hazards = append(w.hazards, hazard)
		}
	}
	s.Host = nil // its address differs from run to run
	w.log("settings %+v", s)
	w.log("broker %+v", faults)
}

func (w *world) oddFaults() lenient.Faults {
	some := func() bool { return w.oneIn(4) }
	speaks := pick(w, upstream.AllVersions, upstream.AllVersions, upstream.Versions(1+w.rng.IntN(7)), upstream.MQTT311)
	return lenient.Faults{
		NoSessionPresent: some(), NoOfflineQueue: some(), MaxQueued: pick(w, 0, 0, 3), EvictBeforeLogin: some(),
		NoWillOnTakeover: some(), UsernameAsClientID: w.oneIn(8),
		NoResend: some(), ResendWithoutDup: some(), ResendAfter: pick(w, 0, 0, time.Second), GlobalIDs: some(),
		WrapIDsAt: pick[packet.ID](w, 0, 0, 0, 3), Window: pick(w, 0, 2), IgnoreReceiveMaximum: some(),
		CopyPerSubscription: some(), FirstSubscriptionQoS: some(),
		QoS2AtPublish: some(), QoS2Twice: some(), CloseAtUnreleased: pick(w, 0, 17), CloseOnQoS2: w.oneIn(8),
		RetainedBeforeSuback: some(), RetainedAtQoS0: some(), IgnoreRetainHandling: some(),
		MaxFilters: pick(w, 0, 0, 2), MaxPacketSize: pick(w, 0, 0, 200), MaxWillSize: 1, MaxClients: pick(w, 0, 0, 0, 2),
		OversizeLeaksWindow:  some(),
		MaximumQoS2InConnack: some(), PingOvertakes: some(),
		No31: !speaks.Has(upstream.MQTT31), No311: !speaks.Has(upstream.MQTT311), No5: !speaks.Has(upstream.MQTT5), NoBridges: some(),
		IgnoreSubscriptionIDs: some(), IgnoreNoLocal: some(),
	}
}

func (w *world) someVersion() packet.Version {
	return pick(w, packet.V31, packet.V311, packet.V311, packet.V5, packet.V5)
}

// pass lets time go by for all.
func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.route(w.broker.Tick(w.now))
	w.advance()
}

// quiesce runs until nothing is under way and done holds, with no new work or fault.
func (w *world) quiesce(what string, done func() bool) {
	for limit, moves := w.now.Add(20*time.Minute), 0; ; moves++ {
		w.step++
		if moves > 50_000 || w.now.After(limit) {
			w.fail("liveness: %s never came about: %+v", what, w.summary())
		}
		if w.move() {
			continue
		}
		if done() {
			return
		}
		wait := 10 * time.Second
		if w.machine != nil && !w.machine.Deadline().IsZero() {
			wait = min(wait, w.machine.Deadline().Sub(w.now))
		}
		w.pass(wait)
	}
}

// calmDown ends the faults, and holds the machine to what it then has to achieve.
func (w *world) calmDown() {
	w.log("the faults end")
	w.brokerDown, w.broker.IgnorePublishes, w.settings.NoLongerHeld = false, false, false
	w.host.room = math.MaxInt
	if w.machine != nil {
		w.machine.Restore()
	}
	w.setFull(false)
	for _, p := range w.pipes {
		w.congest(p, false)
		if !p.toBroker {
			w.cut(p)
		}
	}
	// A filter that was given up for one link's time comes back with the next.
	w.route(w.broker.Kick(w.idAtBroker(), w.now))
	w.quiesce("a link without the device", func() bool {
		sum := w.summary()
		stuck := sum.Paused == "credentials" || sum.Paused == "evicted"
		return w.machine == nil || stuck || sum.Link == link.Up && sum.ToBroker.Messages == 0 && !sum.HasWill && w.filtersRestored()
	})

	d := &w.device
	d.password = w.broker.Users["ann"]
	w.quiesce("the device's return", func() bool {
		if !d.connected() {
			w.connectDevice(false)
		} else if !d.subscribed {
			w.subscribe("t/#")
		}
		return d.connected() && !w.summary().Releasing && d.subscribed && len(d.pending) == 0 && w.drained()
	})
	up, down := w.publishUp("up", 1, 0), w.publishDown("t/a", 1, 0)
	w.quiesce("delivery both ways", func() bool { return down.arrived > 0 && up.arrived > 0 && w.drained() })
	w.closeBooks()
}

func (w *world) summary() session.Summary {
	if w.machine == nil {
		return session.Summary{}
	}
	return w.machine.Summary()
}

func (w *world) drained() bool {
	sum := w.summary()
	return sum.Link == link.Up && sum.ToDevice.Messages+sum.ToBroker.Messages == 0 && w.filtersRestored()
}
