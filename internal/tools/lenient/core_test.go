package lenient

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// bench drives a Core and keeps what each connection was sent, in hex.
type bench struct {
	*Core
	t     *testing.T
	now   time.Time
	inbox map[ConnID][]string
}

func newBench(t *testing.T, faults Faults) *bench {
	return &bench{Core: NewCore(Options{Faults: faults, Record: true}), t: t, inbox: map[ConnID][]string{}}
}

func (b *bench) deliver(outputs []Output) {
	for _, o := range outputs {
		text := hex.EncodeToString(o.Data)
		if o.Close {
			text = "close"
		}
		b.inbox[o.Conn] = append(b.inbox[o.Conn], text)
	}
}

func (b *bench) connect(connect packet.Connect) ConnID {
	id := b.Open()
	b.deliver(b.Receive(id, connect.Append(nil), b.now))
	b.inbox[id] = b.inbox[id][1:]
	return id
}

func (b *bench) send(id ConnID, frames string) {
	data, err := hex.DecodeString(strings.ReplaceAll(frames, " ", ""))
	if err != nil {
		b.t.Fatal(err)
	}
	b.deliver(b.Receive(id, data, b.now))
}

func (b *bench) wait(d time.Duration) {
	b.now = b.now.Add(d)
	b.deliver(b.Tick(b.now))
}

func (b *bench) expect(id ConnID, want string) {
	b.t.Helper()
	if got := strings.Join(b.inbox[id], " "); got != want {
		b.t.Errorf("connection %d got %q, want %q", id, got, want)
	}
	b.inbox[id] = nil
}

// The frames use the topic "t" (74) and the payloads "a" (61) and "b" (62).
const (
	subscribeQoS1 = "8206000100017401"
	suback        = "9003000101"
	publishA      = "3206000174000161"
	publishB      = "3206000174000262"
)

func TestFaultsOnOneConnection(t *testing.T) {
	for name, c := range map[string]struct {
		faults          Faults
		frames          string
		without, faulty string
	}{
		"window":          {Faults{Window: 1}, subscribeQoS1 + publishA + publishB, suback + " " + publishA + " 40020001 " + publishB + " 40020002", suback + " " + publishA + " 40020001 40020002"},
		"id reuse":        {Faults{WrapIDsAt: 1}, subscribeQoS1 + publishA + publishB, suback + " " + publishA + " 40020001 " + publishB + " 40020002", suback + " " + publishA + " 40020001 3206000174000162 40020002"},
		"retained first":  {Faults{RetainedBeforeSuback: true}, "310400017461" + subscribeQoS1, suback + " 310400017461", "310400017461 " + suback},
		"ping overtakes":  {Faults{PingOvertakes: true}, subscribeQoS1 + "c000", suback + " d000", "d000 " + suback},
		"NUL cuts topic":  {Faults{AcceptBadPublish: true}, subscribeQoS1 + "3006000374007861", suback + " close", suback + " 300400017461"},
		"ignored publish": {Faults{IgnorePublishes: true}, publishA, "40020001", ""},
		"hang-up":         {Faults{HangUpOn: []string{"+"}}, publishA, "40020001", "close"},
		"forbidden rune":  {Faults{ForbiddenRunes: "t"}, subscribeQoS1 + publishA, suback + " " + publishA + " 40020001", "9003000180 close"},
		"refused filter":  {Faults{RefuseSubscribe: []string{"t"}}, subscribeQoS1, suback, "9003000180"},
		"refused publish": {Faults{RefusePublish: []string{"#"}}, subscribeQoS1 + publishA, suback + " " + publishA + " 40020001", suback + " 40020001"},
	} {
		t.Run(name, func(t *testing.T) {
			for want, faults := range map[string]Faults{c.without: {}, c.faulty: c.faults} {
				b := newBench(t, faults)
				id := b.connect(probe.Clean(packet.V311, "c"))
				b.send(id, c.frames)
				b.expect(id, want)
			}
		})
	}
}

func TestResendOnALiveConnection(t *testing.T) {
	b := newBench(t, Faults{ResendAfter: 30 * time.Second})
	id := b.connect(probe.Clean(packet.V311, "c"))
	b.send(id, subscribeQoS1+publishA)
	b.wait(29 * time.Second)
	b.expect(id, suback+" "+publishA+" 40020001")
	b.wait(time.Second)
	b.expect(id, "3a06000174000161")
}

func TestStaleSnapshotCompletesWhatItNeverDelivers(t *testing.T) {
	b := newBench(t, Mosquitto())
	id := b.connect(probe.Persistent(packet.V311, "c"))
	stale := b.Snapshot()
	b.send(id, "3406000174000161")
	b.Restart(stale, b.now)
	if !b.Session("c").Exists || b.Session("c").Connected {
		t.Fatalf("after the restart: %+v", b.Session("c"))
	}
	id = b.connect(probe.Persistent(packet.V311, "c"))
	b.send(id, "62020001")
	b.expect(id, "70020001")
	if len(b.Routed) != 0 {
		t.Errorf("routed %v", b.Routed)
	}
}

func TestRefusedLogins(t *testing.T) {
	tokens := Options{Tokens: map[string]string{"c": "token"}}
	moved := Options{Refusal: packet.Connack{Code: packet.ServerMoved, Properties: packet.Properties{}.WithBytes(packet.ServerReference, []byte("b"))}}
	for name, c := range map[string]struct {
		options Options
		connect packet.Connect
		want    string
	}{
		"own token":        {tokens, probe.Login(probe.Clean(packet.V311, "c"), "u", "token"), "20020000"},
		"wrong token":      {tokens, probe.Login(probe.Clean(packet.V311, "c"), "u", "other"), "20020005 close"},
		"another id":       {tokens, probe.Login(probe.Clean(packet.V311, "d"), "u", "token"), "20020005 close"},
		"redirect":         {moved, probe.Clean(packet.V5, "c"), "2007009d041c000162 close"},
		"redirect for 3.x": {moved, probe.Clean(packet.V311, "c"), "20020003 close"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, Faults{})
			b.Options = c.options
			id := b.Open()
			b.deliver(b.Receive(id, c.connect.Append(nil), b.now))
			b.expect(id, c.want)
		})
	}
}

func TestSharedSubscriptions(t *testing.T) {
	subscribe := packet.Subscribe{ID: 1, Subscriptions: []packet.Subscription{{Filter: []byte("$share/g/t"), QoS: 1}}}
	for amongConnected, want := range map[bool][2]int{false: {4, 0}, true: {1, 3}} {
		b := newBench(t, Faults{ShareAmongConnected: amongConnected})
		for _, member := range []string{"old", "new"} {
			b.Receive(b.connect(probe.Persistent(packet.V311, member)), subscribe.Append(nil, packet.V311), b.now)
		}
		publisher := b.connect(probe.Clean(packet.V311, "publisher"))
		b.send(publisher, publishA+publishB)
		b.Kick("old", b.now)
		b.send(publisher, publishA+publishB)
		older, newer := b.Session("old"), b.Session("new")
		if got := [2]int{older.Inflight + older.Queued, newer.Inflight + newer.Queued}; got != want {
			t.Errorf("with ShareAmongConnected %t the members have %v messages, want %v", amongConnected, got, want)
		}
	}
}

func TestOversizeLeaksWindow(t *testing.T) {
	connect := probe.Clean(packet.V5, "c")
	connect.Properties = connect.Properties.WithUint(packet.MaximumPacketSize, 20)
	for leaks, wantQueued := range map[bool]int{false: 0, true: 1} {
		b := newBench(t, Faults{Window: 2, OversizeLeaksWindow: leaks})
		b.send(b.connect(connect), "820700010000017401")
		for _, size := range []int{30, 30, 1} {
			b.Inject(probe.Message("t", 1, strings.Repeat("x", size)), b.now)
		}
		if got := b.Session("c"); got.Queued != wantQueued || got.Inflight != 1-wantQueued {
			t.Errorf("with OversizeLeaksWindow %t: %+v", leaks, got)
		}
	}
}

func withWill(connect packet.Connect, delay uint32) packet.Connect {
	connect.Will = &packet.Will{Topic: []byte("t"), Properties: packet.Properties{}.WithUint(packet.WillDelayInterval, delay)}
	return connect
}

func TestWills(t *testing.T) {
	lasting3, lasting5 := withWill(probe.Persistent(packet.V311, "c"), 0), withWill(probe.Persistent(packet.V5, "c"), 10)
	for name, c := range map[string]struct {
		faults  Faults
		connect packet.Connect
		then    func(*bench, ConnID)
		want    int
	}{
		"DISCONNECT":      {Faults{}, lasting3, func(b *bench, id ConnID) { b.send(id, "e000") }, 0},
		"keep-alive":      {Faults{}, lasting3, func(b *bench, _ ConnID) { b.wait(451 * time.Second) }, 1},
		"takeover":        {Faults{}, lasting3, func(b *bench, _ ConnID) { b.connect(lasting3) }, 1},
		"quiet takeover":  {Faults{NoWillOnTakeover: true}, lasting3, func(b *bench, _ ConnID) { b.connect(lasting3) }, 0},
		"within delay":    {Faults{}, lasting5, func(b *bench, id ConnID) { b.Closed(id, b.now); b.wait(9 * time.Second) }, 0},
		"after delay":     {Faults{}, lasting5, func(b *bench, id ConnID) { b.Closed(id, b.now); b.wait(10 * time.Second) }, 1},
		"resumed in time": {Faults{}, lasting5, func(b *bench, _ ConnID) { b.connect(lasting5); b.wait(time.Minute) }, 0},
		"clean start":     {Faults{}, lasting5, func(b *bench, _ ConnID) { b.connect(probe.Clean(packet.V5, "c")) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, c.faults)
			c.then(b, b.connect(c.connect))
			if len(b.Routed) != c.want {
				t.Errorf("%d wills, want %d", len(b.Routed), c.want)
			}
		})
	}
}

func TestExpiryOfMessagesAndSessions(t *testing.T) {
	b := newBench(t, Faults{})
	id := b.connect(probe.Persistent(packet.V5, "c"))
	b.send(id, "820700010000017401 e000")
	for _, life := range []uint32{5, 15} {
		b.Inject(packet.Publish{Topic: []byte("t"), QoS: 1, Properties: packet.Properties{}.WithUint(packet.MessageExpiryInterval, life)}, b.now)
	}
	b.wait(10 * time.Second)
	id = b.connect(probe.Persistent(packet.V5, "c"))
	b.expect(id, "320b0001740001050200000005")
	b.Closed(id, b.now)
	if b.wait(time.Hour); b.Session("c").Exists {
		t.Error("the session outlived its expiry")
	}
}

// A simulation is rerun from a seed, so the same input must give the same output, however it is split.
func TestSameInputSameOutput(t *testing.T) {
	frames := []string{subscribeQoS1, "8206000100012302", publishA, "3506000174000161", "62020001", "40020001", "50020001", "70020001", "a2050001000174", "e000", "f000"}
	rapid.Check(t, func(r *rapid.T) {
		faults := rapid.SampledFrom([]Faults{{}, WolfMQTT(), Mosquitto()}).Draw(r, "faults")
		whole, split := newBench(t, faults), newBench(t, faults)
		for range rapid.IntRange(1, 8).Draw(r, "connections") {
			connect := withWill(probe.Persistent(packet.V311, fmt.Sprint(rapid.IntRange(0, 3).Draw(r, "id"))), 0)
			input := strings.Join(rapid.SliceOf(rapid.SampledFrom(frames)).Draw(r, "frames"), "")
			whole.send(whole.connect(connect), input)
			id := split.connect(connect)
			for oneByte := range slices.Chunk([]byte(input), 2) {
				split.send(id, string(oneByte))
			}
		}
		if !reflect.DeepEqual(whole.inbox, split.inbox) {
			r.Fatalf("whole: %v\nsplit: %v", whole.inbox, split.inbox)
		}
	})
}
