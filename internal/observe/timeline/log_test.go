package timeline

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/journal"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

const smallest = 1 << 20

var home = netip.MustParseAddrPort("10.0.0.1:1000")

type subject struct {
	*Log
	t      testing.TB
	dir    string
	full   atomic.Bool
	serial uint64
}

func start(t testing.TB, limits Limits) *subject {
	s := &subject{t: t, dir: t.TempDir()}
	s.Log = Start(Options{Limits: limits, Store: journal.In(s.dir), HasRoom: func() bool { return !s.full.Load() }})
	t.Cleanup(s.Close)
	return s
}

func (s *subject) visit(clientID string, from netip.AddrPort) {
	s.serial++
	s.Add(clientID, Event{Kind: Connected, Connection: s.Connection(s.serial), Remote: from})
	s.Add(clientID, Event{Kind: Ended, Connection: s.Connection(s.serial), Remote: from, By: "client", Detail: "DISCONNECT"})
}

func (s *subject) refuse(clientID string, from netip.AddrPort) {
	s.Audited(audit.Record{Event: audit.Denied, Action: "deny", Packet: "CONNECT", Rule: "auth.refused", ClientID: clientID, Remote: from})
}

func (s *subject) read(clientID string) Timeline {
	s.t.Helper()
	reader, err := s.Reader(s.t.Context())
	testbed.Must(s.t, err)
	events, err := reader.Timeline(s.t.Context(), clientID)
	testbed.Must(s.t, err)
	return events
}

func (s *subject) bytesOnDisk() (total int64) {
	files, _ := filepath.Glob(filepath.Join(s.dir, "*.txt"))
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			total += info.Size()
		}
	}
	return total
}

func count(t Timeline, kind Kind) int {
	return len(slices.DeleteFunc(slices.Clone(t), func(e Event) bool { return e.Kind != kind }))
}

func TestANoisyClientPushesOutNoOther(t *testing.T) {
	t.Parallel()
	elsewhere := func(i int) netip.AddrPort {
		return netip.MustParseAddrPort(fmt.Sprintf("[2001:db8::%x]:1", i))
	}
	for name, noise := range map[string]func(s *subject, i int){
		"it reconnects":                      func(s *subject, _ int) { s.visit("noisy", home) },
		"it makes up ids at another address": func(s *subject, i int) { s.visit(fmt.Sprint("random-", i), elsewhere(i)) },
		"it makes up ids at the same one":    func(s *subject, i int) { s.visit(fmt.Sprint("random-", i), home) },
		"it is refused under made-up ids":    func(s *subject, i int) { s.refuse(fmt.Sprint("random-", i), home) },
		"it is refused under the fleet's ids": func(s *subject, i int) {
			s.refuse(fmt.Sprint("meter-", i%100), netip.AddrPortFrom(netip.AddrFrom4([4]byte{9, 9, byte(i >> 8), byte(i)}), 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, Limits{time.Hour, smallest})
			for i := range 200 {
				s.visit(fmt.Sprint("meter-", i%100), home)
			}
			for i := range 8000 {
				if noise(s, i); i%1000 == 999 {
					testbed.Must(t, s.write(t.Context()))
				}
			}
			if size := s.bytesOnDisk(); size > smallest {
				t.Errorf("the history has %d bytes", size)
			}
			for i := range 100 {
				if events := s.read(fmt.Sprint("meter-", i)); count(events, Connected) != 2 || count(events, Ended) != 2 {
					t.Fatalf("meter-%d has %+v", i, events)
				}
			}
		})
	}
}

func TestAFloodOfFindingsLeavesAClientsConnects(t *testing.T) {
	t.Parallel()
	s := start(t, Limits{time.Hour, 64 * smallest})
	s.visit("a", home)
	for i := range 1000 {
		s.Audited(audit.Record{Event: audit.Denied, Packet: "PUBLISH", ClientID: "a", Topic: fmt.Sprint(i)})
	}
	events := s.read("a")
	if count(events, Connected) != 1 || len(events) != 2+perClass || count(events, Lost) == 0 || s.Lost() == 0 {
		t.Errorf("%d events, of which %d connects and %d losses", len(events), count(events, Connected), count(events, Lost))
	}
}

func TestRepeatsAreFoldedAcrossWritesButNotAcrossAConnect(t *testing.T) {
	t.Parallel()
	s := start(t, Limits{time.Hour, smallest})
	for range 3 {
		s.refuse("a", home)
		s.refuse("a", home)
		s.read("a")
	}
	s.visit("a", home)
	s.refuse("a", home)
	if events := s.read("a"); len(events) != 4 || events[0].Count != 6 || events[0].Last.IsZero() || events[3].Count != 0 {
		t.Errorf("got %+v", events)
	}
}

func TestOldEventsLeaveTheDiskThoughNothingNewComes(t *testing.T) {
	t.Parallel()
	s := start(t, Limits{time.Hour, smallest})
	s.visit("a", home)
	if len(s.read("a")) != 2 || s.bytesOnDisk() == 0 {
		t.Fatal("nothing was stored")
	}
	restarted := pruner{store: journal.In(s.dir), limits: s.options.Limits, processes: processes{ownRun: "later"}}
	for minute := range store.HistoryBuckets {
		testbed.Must(t, restarted.pruneDue(t.Context(), time.Now().Add(2*time.Hour+time.Duration(minute)*time.Minute)))
	}
	if size := s.bytesOnDisk(); size != 0 {
		t.Errorf("%d bytes are left", size)
	}
}

func TestEventsWaitInBoundedMemoryWhileTheDiskIsFull(t *testing.T) {
	t.Parallel()
	s := start(t, Limits{time.Hour, 256 * smallest})
	s.full.Store(true)
	s.visit("first", home)
	testbed.Eventually(t, "the failure to show", s.Failing)
	for i := range 20_000 {
		s.refuse(fmt.Sprint(i), home)
	}
	if s.Lost() == 0 || s.bytesOnDisk() != 0 {
		t.Errorf("%d were lost, and %d bytes written", s.Lost(), s.bytesOnDisk())
	}
	s.full.Store(false)
	testbed.Eventually(t, "the failure to end", func() bool { return !s.Failing() })
	if events := s.read("first"); len(events) != 2 {
		t.Errorf("got %+v", events)
	}
}

func TestOnlyAConnectThatCameBeforeTheEndIsATakeover(t *testing.T) {
	t.Parallel()
	at := func(ms int) time.Time { return time.UnixMilli(int64(1e6 + ms)) }
	other := netip.MustParseAddrPort("10.0.0.2:2000")
	for _, c := range []struct {
		name, by, why string
		arrived       int
		want          bool
	}{
		{"a 3.x broker closes the older one", "broker", "the broker closed the connection", 90, true},
		{"the device comes back after a close", "broker", "the broker closed the connection", 101, false},
		{"the older one leaves by itself", "client", "DISCONNECT", 90, false},
		{"the broker gives another reason", "broker", "DISCONNECT with reason 0x8B (server shutting down)", 90, false},
		{"the device comes back after a takeover at the broker", "broker", "DISCONNECT with reason 0x8E (session taken over)", 101, false},
		{"another node's clock is ahead", "mqttwall", "another connection took over its client id", 101, true},
	} {
		events := Timeline{
			{Kind: Connected, Time: at(0), Connection: "1", Remote: home},
			{Kind: Ended, Time: at(100), Connection: "1", Remote: home, By: c.by, Detail: c.why},
			{Kind: Connected, Time: at(110), Connection: "2", Remote: other, Login: Login{Arrived: at(c.arrived)}},
		}
		if c.by == "mqttwall" {
			events[2].Node = "other"
		}
		if events.nameTakeovers(); (events[1].TakenOverBy == other) != c.want {
			t.Errorf("%s: taken over by %v", c.name, events[1].TakenOverBy)
		}
	}
}

func TestAClientsTextIsClippedAndQuoted(t *testing.T) {
	t.Parallel()
	s, long := start(t, Limits{time.Hour, smallest}), strings.Repeat("é", 30_000)
	s.Add(long, Event{Kind: Unsubscribed, Topic: "\x1b[2J\". Connected" + long})
	events := s.read(long)
	if len(events) != 1 || !strings.HasPrefix(events[0].Summary, `Unsubscribed from "\x1b[2J\". Connected`) || s.bytesOnDisk() > 1024 {
		t.Errorf("%d bytes for %+v", s.bytesOnDisk(), events)
	}
}

// BenchmarkVisit is a connect and an end of one of 100,000 clients, with the writing and the pruning of a full history.
func BenchmarkVisit(b *testing.B) {
	s := start(b, Limits{time.Hour, 16 * smallest})
	for i := 0; b.Loop(); i++ {
		if s.visit(fmt.Sprint("meter-", i%100_000), home); i%500 == 499 {
			testbed.Must(b, s.write(b.Context()))
		}
	}
}

func TestAConnectionThatLastsOutlivesTheAgeLimit(t *testing.T) {
	t.Parallel()
	s := start(t, Limits{time.Nanosecond, smallest})
	s.visit("a", home)
	s.Add("a", Event{Kind: Connected, Connection: s.Connection(7), Remote: home})
	s.Add("a", Event{Kind: Subscribed, Connection: s.Connection(7), Topic: "t"})
	s.refuse("a", home)
	s.read("a")
	p := pruner{store: s.options.Store, limits: s.options.Limits, processes: processes{ownRun: s.run}}
	testbed.Must(t, p.prune(t.Context(), bucketOf("a"), time.Now().Add(time.Hour)))
	if events := s.read("a"); len(events) != 2 || len(events.Open()) != 1 || events[1].Topic != "t" {
		t.Errorf("got %+v", events)
	}
}

func TestTheOperatorsDeedsLeaveAClientsConnects(t *testing.T) {
	t.Parallel()
	s := start(t, Limits{time.Hour, 64 * smallest})
	s.visit("a", home)
	for i := range 2 * perClass {
		s.Audited(audit.Record{Event: audit.Admin, Action: "trace", ClientID: "a", Detail: fmt.Sprint(i)})
	}
	if events := s.read("a"); count(events, Connected) != 1 {
		t.Errorf("the connect is gone from %d events", len(events))
	}
}
