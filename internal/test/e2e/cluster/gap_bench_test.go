package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The benchmarks measure a gap by what is lost in it: a broker with no queue
// publishes numbered ticks, and afterwards the devices collect what was stored.
const (
	tickTopic = "tick"
	lastTick  = "last"
	// witnesses is how many of a node's sessions, evenly spread, subscribe to the ticks.
	witnesses = 10
)

// startDefault runs three nodes with the default settings, and nothing between them and the database.
func startDefault(b *testing.B, server *pgrig.Server) *scene {
	s := newScene(b, server)
	s.broker.Change(func(o *lenient.Options) {
		o.Faults, o.Record = lenient.Faults{NoOfflineQueue: true, NoResend: true}, false
	})
	for range 3 {
		n := s.newNode()
		n.Configure(n.Config(s.broker.Addr(), s.storeTableVia(server.Addr(), n, 0)))
		n.start()
	}
	return s
}

func (s *scene) end() {
	for _, n := range s.nodes {
		n.Kill()
	}
	s.broker.Stop()
}

// tick publishes until stop, which returns when each tick went out.
func (s *scene) tick(every time.Duration) (stop func() []time.Time) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var sent []time.Time
	var ticking sync.WaitGroup
	send := func(payload string) {
		sent = append(sent, time.Now())
		s.broker.Inject(probe.Message(tickTopic, 1, payload))
	}
	send("0")
	ticking.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(every) {
			send(strconv.Itoa(len(sent)))
		}
		send(lastTick)
	})
	return func() []time.Time {
		cancel()
		ticking.Wait()
		return sent
	}
}

// gaps reads a device's ticks, and returns the time between the two on either side of each lost run.
func (s *scene) gaps(device *testbed.Client, sent []time.Time) (gaps []time.Duration) {
	for last := 0; last < len(sent)-1; {
		message, err := device.Raw.Receive()
		testbed.Must(s.t, err)
		number := len(sent) - 1
		if string(message.Payload) != lastTick {
			number, err = strconv.Atoi(string(message.Payload))
			testbed.Must(s.t, err)
		}
		if number > last+1 {
			gaps = append(gaps, sent[number].Sub(sent[last]))
		}
		last = number
	}
	return gaps
}

func report(b *testing.B, name string, times []time.Duration) {
	if len(times) == 0 {
		b.Fatalf("no %s was seen", name)
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-"+name+"-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-"+name+"-ms")
}

func BenchmarkDeviceMoves(b *testing.B) {
	const moves, rest = 20, 100 * time.Millisecond
	s := startDefault(b, pgtest.Start(b))
	meter := held(packet.V311, "meter")
	testbed.Connect(b, s.nodes[0].Addr, meter).Subscribe(1, tickTopic)
	var gaps, waits []time.Duration
	at := 0
	for b.Loop() {
		stop := s.tick(time.Millisecond)
		var device *testbed.Client
		for range moves {
			at = (at + 1) % len(s.nodes)
			began := time.Now()
			device = testbed.Resume(b, s.nodes[at].Addr, meter)
			waits = append(waits, time.Since(began))
			time.Sleep(rest) // so that two gaps do not merge
		}
		gaps = append(gaps, s.gaps(device, stop())...)
		device.Raw.Disconnect()
	}
	report(b, "gap", gaps)
	report(b, "connack", waits)
}

func BenchmarkNodeStops(b *testing.B) { benchmarkLoss(b, func(n *node) { n.Stop() }) }

func BenchmarkNodeDies(b *testing.B) { benchmarkLoss(b, func(n *node) { n.Kill() }) }

func benchmarkLoss(b *testing.B, lose func(*node)) {
	server := pgtest.Start(b)
	for _, sessions := range []int{1, 1000, 5000} {
		b.Run(fmt.Sprint(sessions, "_sessions"), func(b *testing.B) {
			var gaps, failovers []time.Duration
			for b.Loop() {
				s := startDefault(b, server)
				ids := s.populate(s.nodes[0], sessions)
				stop := s.tick(time.Duration(len(ids)) * time.Millisecond)
				began := time.Now()
				lose(s.nodes[0])
				s.waitFailover(s.nodes[0], sessions)
				failovers = append(failovers, time.Since(began))
				sent := stop()
				for _, id := range ids {
					gaps = append(gaps, s.gaps(testbed.Resume(b, s.nodes[1].Addr, held(packet.V311, id)), sent)...)
				}
				s.end()
			}
			report(b, "gap", gaps)
			report(b, "takeover", failovers)
		})
	}
}

// populate gives a node the sessions of sleeping devices, and returns the ids of the witnesses.
func (s *scene) populate(n *node, sessions int) (ids []string) {
	const atOnce = 20
	var all sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for i := range sessions {
		id := fmt.Sprint("meter", i)
		filter := id
		if i%max(sessions/witnesses, 1) == 0 {
			ids, filter = append(ids, id), tickTopic
		}
		device := testbed.Dial(s.t, n.Addr).Raw
		slots <- struct{}{}
		all.Go(func() {
			defer func() { device.Disconnect(); <-slots }()
			_, err := device.Connect(held(packet.V311, id))
			if err == nil {
				_, err = device.Subscribe(1, filter)
			}
			if err != nil {
				s.t.Error(err)
			}
		})
	}
	all.Wait()
	return ids
}

// waitFailover waits until the other nodes have all the sessions, and the broker all their links.
func (s *scene) waitFailover(lost *node, sessions int) {
	testbed.Eventually(s.t, "the failover", func() bool {
		if s.broker.Holdings().Connections != sessions {
			return false
		}
		for i := range sessions {
			if !s.broker.Session(fmt.Sprint("meter", i)).Connected {
				return false
			}
		}
		return len(s.query(`SELECT node FROM mqttwall_leases WHERE starts_with(node, $1)`, lost.name)) == 0
	})
}
