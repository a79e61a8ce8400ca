package trace

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func open(t testing.TB, f Filter) *Tap {
	tap, _, err := (&Taps{Watch: func(Recorder) {}}).Open(f, true)
	testbed.Must(t, err)
	return tap
}

func frameEvent(kind Kind, from validate.Direction, frame []byte) *Event {
	header, _ := packet.ParseHeader(frame)
	return &Event{
		Kind: kind, From: from, Header: header, Frame: frame, Version: packet.V5,
		Client: rules.Client{ID: "a", Listener: "main", Addr: netip.MustParseAddr("10.0.0.1")},
	}
}

func shown(t testing.TB, tap *Tap) string {
	var text bytes.Buffer
	for _, line := range tap.take() {
		line.Summary += line.packetSummary()
		testbed.Must(t, json.NewEncoder(&text).Encode(line))
	}
	return text.String()
}

func TestSecretsNeverShowAndContentOnlyOnRequest(t *testing.T) {
	t.Parallel()
	secret, content := []byte("hunter2"), []byte("reading")
	proof := packet.Properties{}.WithBytes(packet.AuthenticationMethod, []byte("m")).WithBytes(packet.AuthenticationData, secret).WithUser([]byte("jwt"), secret)
	frames := [][]byte{
		(&packet.Connect{
			Version: packet.V5, HasUsername: true, Username: secret, HasPassword: true, Password: secret, Properties: proof,
			Will: &packet.Will{Topic: []byte("w"), Payload: content},
		}).Append(nil),
		(&packet.Auth{Code: packet.ContinueAuthentication, Properties: proof}).Append(nil, packet.V5),
		(&packet.Connack{Properties: proof}).Append(nil, packet.V5),
		(&packet.Publish{Topic: []byte("t"), Payload: content}).Append(nil, packet.V5),
		(&packet.Publish{Topic: []byte("t"), Properties: packet.Properties{}.WithBytes(packet.CorrelationData, content).WithUser(content, content)}).Append(nil, packet.V5),
	}
	for _, payloads := range []bool{false, true} {
		tap := open(t, Filter{Payloads: payloads})
		for _, frame := range frames {
			tap.record(frameEvent(Received, validate.FromClient, frame))
			tap.record(frameEvent(Sent, validate.FromClient, frame))
		}
		text := shown(t, tap)
		has := func(b []byte) bool {
			return strings.Contains(text, string(b)) || strings.Contains(text, base64.StdEncoding.EncodeToString(b))
		}
		if has(secret) || has(content) != payloads || strings.Count(text, "\n") != 2*len(frames) {
			t.Errorf("with payloads %t:\n%s", payloads, text)
		}
	}
}

func TestATopicChoosesItsMessagesWithTheirAnswersAndAliases(t *testing.T) {
	t.Parallel()
	tap := open(t, Filter{Topic: []byte("a/+")})
	publish := func(topic string, id packet.ID, alias uint32) {
		p := packet.Publish{Topic: []byte(topic), QoS: 1, ID: id, Properties: packet.Properties{}.WithUint(packet.TopicAlias, alias)}
		tap.record(frameEvent(Sent, validate.FromBroker, p.Append(nil, packet.V5)))
		tap.record(frameEvent(Received, validate.FromClient, (&packet.Ack{Type: packet.PUBACK, ID: id}).Append(nil, packet.V5)))
	}
	publish("a/1", 1, 1)
	publish("b/1", 1, 2)
	publish("", 2, 1)
	publish("", 3, 2)
	var got []string
	for _, line := range tap.take() {
		got = append(got, fmt.Sprint(line.Packet, line.ID, line.Topic))
	}
	if want := "[PUBLISH1a/1 PUBACK1 PUBLISH2a/1 PUBACK2]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAFullQueueCountsWhatItLosesAndAllocatesNothing(t *testing.T) {
	tap := open(t, Filter{ClientID: glob.Parse("*")})
	e := frameEvent(Received, validate.FromClient, (&packet.Publish{Topic: []byte("t")}).Append(nil, packet.V5))
	for range maxQueued + 4 {
		tap.record(e)
	}
	if allocations := testing.AllocsPerRun(9, func() { tap.record(e) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
	if lines := tap.take(); len(lines) != maxQueued+1 || lines[maxQueued].Kind != LineLost || lines[maxQueued].Count != 14 {
		t.Errorf("%d lines, and the last is %+v", len(lines), lines[len(lines)-1])
	}
}

func TestTheLastTraceToEndTakesTheRecorderAway(t *testing.T) {
	t.Parallel()
	var installed Recorder
	taps := Taps{Watch: func(r Recorder) { installed = r }}
	var stops []func()
	for i := range MaxTaps {
		if last := i == MaxTaps-1; last {
			if _, _, err := taps.Open(Filter{}, false); !errors.Is(err, ErrTooMany) {
				t.Errorf("the last place gave a guest %v", err)
			}
		}
		_, stop, err := taps.Open(Filter{}, true)
		testbed.Must(t, err)
		stops = append(stops, stop)
	}
	if _, _, err := taps.Open(Filter{}, true); !errors.Is(err, ErrTooMany) {
		t.Errorf("one more gave %v", err)
	}
	for _, stop := range stops {
		if installed == nil {
			t.Fatal("there is no recorder while a trace runs")
		}
		stop()
	}
	if installed != nil {
		t.Error("the recorder has stayed")
	}
}

// FuzzLine holds a line to its size, whatever the frame.
func FuzzLine(f *testing.F) {
	f.Add((&packet.Publish{Topic: []byte("a/b"), QoS: 1, ID: 1, Properties: packet.Properties{}.WithUint(packet.TopicAlias, 1)}).Append(nil, packet.V5), true)
	f.Add((&packet.Subscribe{ID: 1, Subscriptions: []packet.Subscription{{Filter: []byte("$share/g/#")}}}).Append(nil, packet.V5), true)
	f.Add((&packet.Connect{Version: packet.V311, Will: &packet.Will{Topic: []byte("w")}}).Append(nil), false)
	f.Fuzz(func(t *testing.T, frame []byte, v5 bool) {
		for _, filter := range []Filter{{Payloads: true}, {Topic: []byte("a/#")}} {
			tap, e := open(t, filter), frameEvent(Sent, validate.FromClient, frame)
			if !v5 {
				e.Version = packet.V311
			}
			if tap.record(e); len(shown(t, tap)) > 256<<10 {
				t.Error("the line is too long")
			}
		}
	})
}
