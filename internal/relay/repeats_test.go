package relay

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// repeatConfigs each give the payload, its size or the number of messages a say.
var repeatConfigs = []string{
	"",
	"DENY",
	"DENY;mode='observe'",
	"[limits];max_packet_size='140B';max_connect_size='100B';max_subscribe_size='100B';[validation];mode='observe'",
	"[validation];mode='observe'",
	"max_packet_size='140B'",
	"[[rule]];action='deny';on=['publish'];max_payload_size=3",
	"[[rule]];action='deny';on=['receive'];min_payload_size=2;max_payload_size=7",
	"[[rule]];action='deny';on=['publish','receive'];unless_payload='utf8'",
	"[[rule]];action='deny';on=['publish'];retain=true",
	"[[rule]];messages_per_second=5",
}

// nearRepeats returns frames of which each is like the last, or differs from it in one way.
func nearRepeats(rng *rand.Rand, v packet.Version) (stream []byte) {
	p := packet.Publish{Topic: []byte("a")}
	for range 40 {
		switch rng.IntN(24) {
		case 0, 1:
			p.Topic = []byte([]string{"a", "b", "ab", "no/a", "a\x01", "a/+", ""}[rng.IntN(7)])
		case 2:
			p.Retain = !p.Retain
		case 3:
			p.QoS, p.ID = packet.QoS(rng.IntN(2)), 1
		case 4, 5:
			none := packet.Properties{}
			p.Properties = []packet.Properties{
				none, none.WithUint(packet.PayloadFormatIndicator, 1), none.WithUint(packet.PayloadFormatIndicator, 0),
				none.WithUint(packet.TopicAlias, 1), none.WithBytes(packet.ContentType, []byte("t")),
			}[rng.IntN(5)]
		}
		p.Payload = bytes.Repeat([]byte{"aaaab\xff"[rng.IntN(6)]}, []int{0, 2, 8, 8, 130, 150}[rng.IntN(6)])
		frame := p.Append(nil, v)
		switch rng.IntN(80) {
		case 0: // a padded length
			frame = slices.Concat([]byte{frame[0], frame[1] | 0x80, 0}, frame[2:])
		case 1:
			frame[rng.IntN(min(len(frame), 6))] = byte(rng.Uint32())
		}
		stream = append(stream, frame...)
	}
	return stream
}

func framesOf(stream []byte) (frames [][]byte) {
	for len(stream) > 0 {
		size := len(stream)
		if header, err := packet.ParseHeader(stream); err == nil {
			size = min(size, header.Total())
		}
		frames, stream = append(frames, stream[:size]), stream[size:]
	}
	return frames
}

func TestRepeatsFareAsIfEachWereJudgedInFull(t *testing.T) {
	t.Parallel()
	for seed := range uint64(550) {
		rng := rand.New(rand.NewPCG(seed, 0))
		v, from := packet.V311+packet.Version(rng.IntN(2)), validate.Direction(rng.IntN(2))
		compareWithFullJudgement(t, repeatConfigs[int(seed)%len(repeatConfigs)], v, from, nearRepeats(rng, v))
	}
}

func FuzzRepeats(f *testing.F) {
	f.Add(uint8(0), uint8(0), nearRepeats(rand.New(rand.NewPCG(1, 0)), packet.V311))
	f.Add(uint8(1), uint8(1), []byte("\x30\x05\x00\x01a\x00x\x30\x05\x00\x01a\x00y"))
	f.Fuzz(func(t *testing.T, config, side uint8, stream []byte) {
		compareWithFullJudgement(t, repeatConfigs[int(config)%len(repeatConfigs)], packet.V311+packet.Version(side&1), validate.Direction(side>>1&1), stream)
	})
}

// Fed one frame at a time, a relay never has a frame behind the one that it judges, so each takes the full way.
func compareWithFullJudgement(t *testing.T, config string, v packet.Version, from validate.Direction, stream []byte) {
	t.Helper()
	run := func(reads ...[]byte) *scene {
		s := newScene(t, 1<<20)
		s.play("config " + config)
		properties := map[packet.Version]string{packet.V5: "[22 0001]"}[v]
		s.do("connect", fmt.Sprintf("10 ['MQTT' %02d 02 003c %s 'dev']", uint8(v), properties))
		s.do("b", "20 [00 00 "+properties+"]")
		for _, read := range reads {
			s.unread[from] = append(s.unread[from], read...)
			s.offer(from)
		}
		return s
	}
	whole, single := run(stream), run(framesOf(stream)...)
	if !bytes.Equal(whole.sent[client], single.sent[client]) || !bytes.Equal(whole.sent[broker], single.sent[broker]) ||
		!slices.Equal(whole.records, single.records) || !slices.Equal(whole.evidence, single.evidence) || whole.gate.Traffic() != single.gate.Traffic() {
		t.Fatalf("%q, %v from the %v: % x\nwhole:  %x %q\nsingly: %x %q", config, v, from, stream, whole.sent, whole.records, single.sent, single.records)
	}
}

// publishCounter is a trace of every client.
type publishCounter int

func (*publishCounter) Watches(rules.Client) bool { return true }

func (n *publishCounter) Record(e trace.Event) {
	if e.Kind == trace.Received && e.Header.Type == packet.PUBLISH {
		*n++
	}
}

const threeRepeats = "c= 30 ['t' 01] 30 ['t' 02] 30 ['t' 03]"

func TestATraceSeesEachRepeat(t *testing.T) {
	t.Parallel()
	s, traced := newScene(t, 1<<20), new(publishCounter)
	s.gate.Watch(traced)
	s.play("open 4\n" + threeRepeats)
	if *traced != 3 {
		t.Errorf("traced %d messages of 3", *traced)
	}
}

func TestTheLearningCountsEachRepeat(t *testing.T) {
	t.Parallel()
	learned := func(chunk int) (clients string) {
		s := newScene(t, chunk)
		s.play("config [policy];learn=true\nopen 4\n" + threeRepeats)
		var summary strings.Builder
		must(t, s.gate.Learner.Write(&summary))
		_, clients, _ = strings.Cut(summary.String(), "\n")
		return clients
	}
	if whole, single := learned(1<<20), learned(1); whole != single || !strings.Contains(whole, `"publish"`) {
		t.Errorf("whole:  %s\nsingly: %s", whole, single)
	}
}

// A frame that got its topic back is longer than it came, so only a part of its front would be compared.
func TestAFrameLikeARewrittenOneIsJudged(t *testing.T) {
	t.Parallel()
	newScene(t, 1<<20).play(`
		config [[rule]];action='deny';on=['publish'];retain=true
		open 5
		c 31 ['a' [23 0001]]
		audit denied
		c 30 ['' [23 0001] 01] 30 ['a' [23 0000]]
		>b 30 ['a' [23 0001] 01]
		>c e0 [94]
		audit violation
		ended mqttwall`)
}
