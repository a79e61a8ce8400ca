package learn_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/gate/learn"
)

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func (d dice) junk(n, padding int) (topics []string) {
	pad := strings.Repeat("p", padding)
	for range n {
		topics = append(topics, d.word()+"/"+d.word()+pad+"/"+d.word()+pad)
	}
	return topics
}

func TestNoiseStaysBoundedAndAllowed(t *testing.T) {
	d := seeded()
	for name, c := range map[string]struct {
		visits, mostMiB int
		noise           func(int) visit
		checkRules      bool
	}{
		"one client's topics": {400, 1, func(int) visit { return publishes(user("noisy", "meters"), d.junk(50, 0)...) }, true},
		"topics that a filter replaces": {300, 1, func(i int) visit {
			return visit{Client: user(fmt.Sprint("c", i), "u"), receive: d.junk(40, 0), subscribe: []string{"#"}}
		}, false},
		"one login's ids": {16_000, 20, func(int) visit { return publishes(user(d.hex(), "meters"), "x/"+d.hex()) }, true},
		"one login's ids and topics": {4_000, 25, func(int) visit {
			return publishes(user(d.word()+d.word(), "noisy"), d.junk(16, 100)...)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			l, before := newLearner(), heapInUse()
			var sample []visit
			for i := range c.visits {
				v := c.noise(i)
				if v.teach(l); i%(c.visits/50) == 0 {
					sample = append(sample, v)
				}
			}
			grown := heapInUse() - before
			if t.Logf("%.1f MiB", float64(grown)/(1<<20)); grown > c.mostMiB<<20 {
				t.Errorf("the summary takes more than %d MiB", c.mostMiB)
			}
			meters := fleetOf(100, reportsPower)
			for _, v := range meters {
				v.teach(l)
			}
			if !c.checkRules {
				return
			}
			o := propose(t, false, l)
			o.allows(append(sample, meters...)...)
			o.mustSay("LIMIT: ", `topics = ["site/{client_id}/power"]`)
			o.refuses(publishes(meter(1), "site/meter-2/power"))
		})
	}
}

func TestAFleetBeyondTheLimitStillGetsOneRule(t *testing.T) {
	o := learnFrom(t, fleetOf(13_000, reportsPower)...)
	o.hasOneRule()
	o.mustSay("12,000 clients and 1,000 connections of others", "LIMIT: There were too many clients to keep apart")
	o.refuses(publishes(meter(12_999), "site/meter-13000/power"))
}

func TestEveryTierOfCrowdsAllowsItsClients(t *testing.T) {
	d, l := seeded(), newLearner()
	visits := fleetOf(42_000, func(int) visit { return publishes(user(d.word(), d.word()), "all") })
	for _, v := range visits {
		v.teach(l)
	}
	if n := len(summaryOf(t, l).Clients); n > 40_000+3*256+4 {
		t.Errorf("the summary has %d entries", n)
	}
	propose(t, false, l).allows(visits[39_000:]...)
}

func TestAHugeSubscribeIsLearnedRoughly(t *testing.T) {
	l, v := newLearner(), visit{Client: user("panel", "u")}
	conn := v.teach(l)
	for i := range 1400 {
		v.subscribe = append(v.subscribe, fmt.Sprintf("home/rooms/%c/%c/%c", 'a'+i/400, 'a'+i/20%20, 'a'+i%20))
	}
	v.subscribe = append(v.subscribe, "short", "two/levels", "$SYS/a/b", "/a/b", "a//b")
	if weighed := grant(conn, v.subscribe...); weighed > 129 {
		t.Errorf("%d filters were weighed one by one", weighed)
	}
	o := propose(t, false, l)
	o.allows(v)
	o.mustSay("LIMIT: ", `"home/rooms/#"`)
	o.refuses(subscribes(v.Client, "home/#"))
}

func meterOnline() *learn.Conn {
	v := reportsPower(17)
	return v.teach(newLearner())
}

func TestAKnownTopicAllocatesNothing(t *testing.T) {
	conn, topic := meterOnline(), []byte("site/meter-17/power")
	if n := testing.AllocsPerRun(100, func() { conn.Published(topic); conn.Received(topic) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkKnownTopic(b *testing.B) {
	conn, topic := meterOnline(), []byte("site/meter-17/power")
	for b.Loop() {
		conn.Published(topic)
	}
}

// BenchmarkRandomTopics takes a new client whenever the last one has been widened to #.
func BenchmarkRandomTopics(b *testing.B) {
	l, topics := newLearner(), seeded().junk(130, 0)
	var conn *learn.Conn
	for i := 0; b.Loop(); i++ {
		if i%len(topics) == 0 {
			conn = (&visit{Client: user(fmt.Sprint("c", i), "u")}).teach(l)
		}
		conn.Published([]byte(topics[i%len(topics)]))
	}
}

// BenchmarkWorstNoise has every name and topic long and random.
func BenchmarkWorstNoise(b *testing.B) {
	d, long := seeded(), strings.Repeat("n", 110)
	for b.Loop() {
		l, before := newLearner(), heapInUse()
		for range 45_000 {
			v := visit{Client: user(d.word()+long, d.word()+long), publish: d.junk(2, 110), receive: d.junk(2, 110)}
			v.teach(l)
		}
		b.ReportMetric(float64(heapInUse()-before)/(1<<20), "MiB")
		runtime.KeepAlive(l)
	}
}
