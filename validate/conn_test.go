package validate_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// overflowAliases fills a client's alias memory, and goes past it.
func overflowAliases(t *testing.T) *player {
	p := newPlayer(t, `c 10: "MQTT" 05 02 003c [] "a"`, `b 20: 00 00 [22 ffff]`)
	long := packet.Publish{Topic: []byte(strings.Repeat("t", 65535))}
	for alias := range uint32(16) {
		long.Properties = packet.Properties{}.WithUint(packet.TopicAlias, alias+1)
		p.send("a long topic", validate.FromClient, long.Append(nil, packet.V5), nil)
	}
	p.play(`c 30: "sixteen bytes ok" [23 0011]`, `c 30: "x" [23 0012] => forward alias.memory topic=x`)
	return p
}

func TestAliasMemoryIsBounded(t *testing.T) {
	p := overflowAliases(t)
	p.conn.Next(validate.FromClient, frame(`30: "" [23 0012]`), &p.frame)
	if f := p.frame; f.Verdict != validate.Forward || f.Readable {
		t.Errorf("a forgotten alias is %v and readable %v, want forwarded unread", f.Verdict, f.Readable)
	}
	p.play(`c 30: "x" [23 0012] => forward alias.memory`, `withhold 87 =>`, `c 30: "" [23 0012] => close alias.unknown`)
}

func TestKeepAlive(t *testing.T) {
	for _, c := range []struct {
		asked, props string
		want         time.Duration
	}{{"012c", "", 300 * time.Second}, {"0000", "", 0}, {"012c", "13 0005", 5 * time.Second}, {"012c", "13 0000", 0}} {
		p := newPlayer(t, `c 10: "MQTT" 05 02 `+c.asked+` [] "a"`, "b 20: 00 00 ["+c.props+"]")
		if got := p.conn.KeepAlive(); got != c.want {
			t.Errorf("%+v: keep-alive is %v", c, got)
		}
	}
}

func TestAppendClose(t *testing.T) {
	for _, c := range []struct {
		before string
		reason packet.Code
		want   string
	}{
		{"observe", packet.ServerUnavailable, ""},
		{"c " + openings["3"][0], packet.ServerUnavailable, "20020003"},
		{"c " + openings["4"][0], packet.Banned, "20020005"},
		{"c " + openings["4"][0], packet.PacketTooLarge, ""},
		{"c " + openings["5"][0], packet.NotAuthorized, "2003008700"},
		{"c " + openings["5"][0], packet.ServerShuttingDown, "2003008000"},
		{"open 4", packet.KeepAliveTimeout, ""},
		{"open 5", packet.KeepAliveTimeout, "e0018d"},
	} {
		if got := hex.EncodeToString(newPlayer(t, c.before).conn.AppendClose(nil, c.reason)); got != c.want {
			t.Errorf("after %s, %v gives %q, want %q", c.before, c.reason, got, c.want)
		}
	}
}

func TestConfigureBindsALiveConn(t *testing.T) {
	p := newPlayer(t, "observe", "open 4", "c c1 00 => forward pingreq.flags")
	if v := p.frame.Violations[0]; v.Action != validate.ActionLog || v.Enforced != validate.ActionClose {
		t.Errorf("observed %v, enforced %v", v.Action, v.Enforced)
	}
	p.conn.Configure(nil, exceptions{"pingreq.flags": "repair"})
	p.play("c c1 00 => forward pingreq.flags bytes=c000")
	p.conn.Configure(nil, nil)
	p.play("c c1 00 => close pingreq.flags")
}

func TestEveryIdentifierCanBeInFlightAcrossTheWrap(t *testing.T) {
	p := newPlayer(t, "open 4", `b 32: "t" 0001`, "c 40 02 0001")
	for _, step := range []struct {
		from validate.Direction
		data []byte
	}{{validate.FromBroker, frame(`32: "t" 0000`)}, {validate.FromClient, frame("40 02 0000")}} {
		for id := 1; id <= 0xffff; id++ {
			binary.BigEndian.PutUint16(step.data[len(step.data)-2:], uint16(id))
			if p.conn.Next(step.from, step.data, &p.frame); len(p.frame.Violations) > 0 {
				t.Fatalf("%x: %+v", step.data, p.frame.Violations)
			}
		}
	}
	p.play("c 40 02 ffff => forward ack.unknown")
}

func TestIdleConnIsSmall(t *testing.T) {
	if size := unsafe.Sizeof(validate.Conn{}); size > 200 {
		t.Errorf("a Conn has %d bytes", size)
	}
}

// exchanges are complete and valid, so that they can be repeated.
var exchanges = []struct {
	name, version string
	frames        []string // from the client and the broker in turn
}{
	{"3.1.1 QoS 0", "4", []string{`30: "plant/line-4/sensor-17/temperature" P`}},
	{"3.1.1 QoS 1", "4", []string{`32: "plant/line-4/sensor-17/temperature" 0001 P`, `40 02 0001`}},
	{"3.1.1 QoS 2", "4", []string{`34: "plant/é" 0001 P`, `50 02 0001`, `62 02 0001`, `70 02 0001`}},
	{"5.0 QoS 1 with properties", "5", []string{
		`32: "plant/line-4/sensor-17/temperature" 0001 [02 0000003c 03 "application/json" 26 "site" "north"] P`,
		`40: 0001 10`,
	}},
	{"5.0 alias", "5", []string{`30: "plant/line-4" [23 0001] P`, `d0 00`, `30: "" [23 0001] P`}},
}

// exchange returns a function that plays the frames once, with some other publishes left in flight.
func exchange(t testing.TB, version string, notations []string, inFlight int) func() {
	conn := vector{version: version}.prepare(t)
	var f validate.Frame
	for id := range inFlight {
		conn.Note(validate.FromClient, (&packet.Publish{QoS: 1, ID: packet.ID(100 + id)}).Append(nil, conn.Version()))
	}
	var frames [][]byte
	for _, notation := range notations {
		frames = append(frames, frame(strings.ReplaceAll(notation, "P", strings.Repeat("78", 64))))
	}
	return func() {
		for i, data := range frames {
			if conn.Next(validate.Direction(i&1), data, &f) != validate.Forward || len(f.Violations) > 0 {
				t.Fatalf("%x: %+v", data, f.Violations)
			}
		}
	}
}

func TestPublishAndItsAcksAllocateNothing(t *testing.T) {
	for _, e := range exchanges {
		for _, inFlight := range []int{0, 100} {
			if n := testing.AllocsPerRun(100, exchange(t, e.version, e.frames, inFlight)); n > 0 {
				t.Errorf("%s with %d in flight: %v allocations", e.name, inFlight, n)
			}
		}
	}
	p, publish, answer := newPlayer(t, "open 4"), frame(`32: "t" 0001`), make([]byte, 0, 8)
	if n := testing.AllocsPerRun(100, func() {
		p.conn.Next(validate.FromClient, publish, &p.frame)
		answer = p.conn.Withhold(answer[:0], &p.frame, packet.Success)
		p.conn.Note(validate.FromBroker, publish)
		p.conn.Next(validate.FromClient, answer, &p.frame)
	}); n > 0 {
		t.Errorf("Withhold and Note: %v allocations", n)
	}
}

func BenchmarkExchange(b *testing.B) {
	for _, e := range exchanges {
		for _, inFlight := range []int{0, 100} {
			b.Run(fmt.Sprintf("%s/%d in flight", e.name, inFlight), func(b *testing.B) {
				play := exchange(b, e.version, e.frames, inFlight)
				b.ReportAllocs()
				for b.Loop() {
					play()
				}
			})
		}
	}
}
