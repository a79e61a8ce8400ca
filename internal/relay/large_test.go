package relay

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const jsonRule = `;[[rule]];name="form";action="deny";on=["publish","receive"];topics=["json"];unless_payload="json"`

// slowText is too long to be tested in a step.
var slowText = strings.Repeat("1", 60_000)

// testingScene has payloads tested elsewhere. await hands the relay the next result.
func testingScene(t testing.TB) (s *scene, await func()) {
	s, woken := newScene(t, 1<<20), make(chan struct{}, 8)
	s.wake = func() { woken <- struct{}{} }
	return s, func() {
		<-woken
		s.step(func() { s.relay.Woken(&s.out) })
		s.offer(broker)
	}
}

func TestLaterFramesWaitForAPayloadTest(t *testing.T) {
	s, await := testingScene(t)
	good, bad := `32 ['json' 0001 [23 0001] "`+slowText+`"]`, `32 ['' 0002 [23 0001] "x`+slowText+`"]`
	s.play("config " + jsonRule + "\nopen 5\nc " + good + bad + "c000\nheld\nb= 30 ['other' []]\nwait 100s\n>b c000")
	await()
	s.play(">b " + good + "\nheld")
	await()
	s.play(">b c000\naudit denied form deny\nreading\nb 40 [0001]\n>c 40 [0001] 40 [0002 87]")
	if counted := s.gate.Traffic()[client][packet.PUBLISH].Frames; counted != 2 {
		t.Errorf("counted %d messages", counted)
	}
}

func TestADeliveryWaitsForItsTestWhileTheClientIsRead(t *testing.T) {
	s, await := testingScene(t)
	s.play("config " + jsonRule + "\nopen 4\nb 32 ['json' 0001 \"x" + slowText + "\"] 30 ['other']\nc= c000")
	await()
	s.play(">b 40 [0001]\n>c 30 ['other']\naudit denied form drop")
}

func TestAWillIsTestedElsewhereAfterAReload(t *testing.T) {
	for end, want := range map[string][2]string{
		"lost c":    {"ended client", ""},
		"c e0 [04]": {"held", "ended client"},
	} {
		s, await := testingScene(t)
		s.play("connect 10 ['MQTT' 05 06 003c [] 'dev' [] 'json' 'x" + slowText + "']\nb= 20 [00 00 []]")
		s.play("config " + jsonRule + "\n" + end + "\n" + want[0])
		await()
		s.play(">b e0 00\naudit denied form drop\n" + want[1])
	}
}

func TestAMessageThatNoPayloadRuleMatchesAllocatesNothing(t *testing.T) {
	s, _ := testingScene(t)
	s.play("config " + jsonRule + "\nopen 4")
	data := encode(t, `30 ['other' "x"]`)
	if n := testing.AllocsPerRun(100, func() {
		if s.relay.Receive(client, data, s.now, &s.out) != len(data) {
			t.Fatal("the frame did not pass")
		}
		s.out.Reset()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestSmallFramesThatCauseMuchWorkGiveWay(t *testing.T) {
	for frame, want := range map[string]int{"30 ['' [23 0001]]": 5, "30 ['no/a' []]": 256} {
		s, await := testingScene(t)
		s.play("config DENY\nopen 5\nc= 30 ['" + slowText + "' [23 0001]]")
		one := encode(t, frame)
		s.unread[client] = bytes.Repeat(one, 1000)
		if s.offer(client); len(s.unread[client]) != (1000-want)*len(one) {
			t.Fatalf("%s: one step left %d frames of 1000", frame, len(s.unread[client])/len(one))
		}
		for !s.relay.ReadsClient() {
			await()
		}
		if handled := len(s.records) + len(s.sent[broker])/len(one); handled != 1000 {
			t.Errorf("%s: %d frames of 1000 were handled", frame, handled)
		}
	}
}

func TestALongListOfFiltersIsJudgedInBatches(t *testing.T) {
	s := newScene(t, 1<<20)
	s.play("config DENY\nopen 4")
	denied, allowed := strings.Repeat(" 'no/a' 01 ", batchSize), strings.Repeat(" 'a' 01 ", batchSize)
	refusals := func(want int) {
		t.Helper()
		if len(s.records) != want {
			t.Fatalf("%d refusals, want %d", len(s.records), want)
		}
		s.records = nil
	}
	s.do("c", "82 [0001"+denied+allowed+denied+"'b' 00] c000")
	refusals(batchSize)
	s.play("held\nwait 0s\n>b 82 [0001" + allowed + "]")
	granted, failed := strings.Repeat("01", batchSize), strings.Repeat("80", batchSize)
	s.do("b", "90 [0001 "+granted+"]")
	refusals(batchSize)
	s.play("wait 0s\n>b 82 [0001 'b' 00]\nb 90 [0001 00]\n>c 90 [0001 " + failed + granted + failed + "00]\n>b c000")

	filters := strings.Repeat(" 'a' ", batchSize)
	s.play("c a2 [0002" + filters + "'b']\n>b a2 [0002" + filters + "]\nb b0 [0002]\n>b a2 [0002 'b']\nb b0 [0002]\n>c b0 [0002]")
}

// BenchmarkLongestStep reports the longest step that a SUBSCRIBE of 1 MiB causes.
func BenchmarkLongestStep(b *testing.B) {
	s := newScene(b, 1<<20)
	s.play(`config ;[[rule]];action="deny";on=["subscribe"];topics=["a"]` + "\nopen 4")
	data := (&packet.Subscribe{ID: 1, Subscriptions: slices.Repeat([]packet.Subscription{{Filter: []byte("a")}}, 250_000)}).Append(nil, packet.V311)
	var sum time.Duration
	for b.Loop() {
		start := time.Now()
		s.relay.Receive(client, data, s.now, &s.out)
		longest := time.Since(start)
		for s.relay.request != nil {
			start, s.records = time.Now(), s.records[:0]
			s.relay.Tick(s.now, s.waiting, &s.out)
			longest = max(longest, time.Since(start))
		}
		sum += longest
		s.out.Reset()
	}
	b.ReportMetric(sum.Seconds()*1000/float64(b.N), "ms/step")
}

// BenchmarkUnderASchema passes a read of 500 small messages, and waits whenever the relay does.
func BenchmarkUnderASchema(b *testing.B) {
	s, await := testingScene(b)
	s.play(`config ;[[rule]];action="deny";on=["publish"];unless_schema="testdata/reading.json"` + "\nopen 4")
	var data []byte
	for i := range 500 {
		data = (&packet.Publish{Topic: []byte("t"), Payload: fmt.Appendf(nil, `{"id": "m-%d", "watts": 230.5, "ok": true}`, i)}).Append(data, packet.V311)
	}
	for b.Loop() {
		s.unread[client], s.sent[broker] = data, s.sent[broker][:0]
		for s.offer(client); !s.relay.ReadsClient(); {
			await()
		}
		if !bytes.Equal(s.sent[broker], data) {
			b.Fatal("the frames did not pass")
		}
	}
}
