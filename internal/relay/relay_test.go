package relay

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const learning = "[policy];learn=true"

// roundTrip returns a step in which a QoS 1 message and its PUBACK pass in each direction.
func roundTrip(t testing.TB, version, policy string) func() {
	s := newScene(t, 1<<20)
	s.play("config " + policy + "DENY\nopen " + version)
	properties := map[string]string{"5": "[03 'text/plain' 26 'k' 'v']"}[version]
	publish := encode(t, "32 ['fleet/dev/temperature' 0001 "+properties+` "21.5"]`)
	puback := encode(t, "40 [0001]")
	return func() {
		for _, step := range [...]struct {
			fromBroker bool
			frame      []byte
		}{{false, publish}, {true, puback}, {true, publish}, {false, puback}} {
			from := client
			if step.fromBroker {
				from = broker
			}
			s.relay.Receive(from, step.frame, s.now, &s.out)
			if !bytes.Equal(s.out.Bytes(from.Reverse()), step.frame) {
				t.Fatal("the frame did not pass")
			}
			s.out.Reset()
		}
	}
}

func TestARelayedPublishAllocatesNothing(t *testing.T) {
	for _, version := range []string{"4", "5"} {
		for _, policy := range []string{"", learning} {
			if n := testing.AllocsPerRun(100, roundTrip(t, version, policy)); n != 0 {
				t.Errorf("protocol level %s, %q: %v allocations", version, policy, n)
			}
		}
	}
}

func BenchmarkRoundTrip(b *testing.B) { repeat(b, roundTrip(b, "5", "")) }

func BenchmarkRoundTripWhileLearning(b *testing.B) { repeat(b, roundTrip(b, "5", learning)) }

func repeat(b *testing.B, step func()) {
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

// BenchmarkFlood passes a read of 500 QoS 0 messages in each direction.
func BenchmarkFlood(b *testing.B) {
	s := newScene(b, 1<<20)
	s.play("open 4")
	message := packet.Publish{Topic: []byte("bench/0"), Payload: make([]byte, 64)}
	data := bytes.Repeat(message.Append(nil, packet.V311), 500)
	for b.Loop() {
		if s.relay.Receive(client, data, s.now, &s.out)+s.relay.Receive(broker, data, s.now, &s.out) != 2*len(data) {
			b.Fatal("the frames did not pass")
		}
		s.out.Reset()
	}
}

func TestFramesThatPassUnchangedAreNotCopied(t *testing.T) {
	s := newScene(t, 1<<20)
	s.play("open 4")
	data := encode(t, `30 ['a' "x"] 30 ['b' "y"] c000 30 09`)
	consumed := s.relay.Receive(client, data, s.now, &s.out)
	if out := s.out.Bytes(broker); consumed != len(data)-2 || len(out) != consumed || &out[0] != &data[0] {
		t.Fatalf("consumed %d bytes, and sends % x from elsewhere", consumed, out)
	}
}

func TestAckQueueIsBoundedAndGivesItsRoomBack(t *testing.T) {
	var q ackQueue
	for range 3 * maxOwed {
		q.expect(&packet.Publish{QoS: 1, ID: 1})
	}
	if len(q.pending()) != maxOwed || cap(q.list) > 3*maxOwed {
		t.Fatalf("%d entries in room for %d", len(q.pending()), cap(q.list))
	}
	for range maxOwed {
		q.settle(1)
	}
	if q.list != nil {
		t.Fatalf("keeps room for %d", cap(q.list))
	}
}

func TestAnAnswerBehindASlowClientsBacklogIsNotOverdue(t *testing.T) {
	s := newScene(t, 1<<20)
	s.play(`config DENY
		connect 10 ['MQTT' 04 02 0000 'dev']
		b= 20 [00 00]
		c 82 [0001 'no/a' 00 'a' 00]
		>b 82 [0001 'a' 00]
		audit denied secret deny`)
	s.relay.SetBrokerUnread(true, s.now)
	s.play("wait 10m")
	s.relay.SetBrokerUnread(false, s.now)
	s.play("wait 59s\nwait 1s\nended mqttwall the SUBSCRIBE was not answered in time")
}

func TestEveryMessageOfADeepPipelineIsAcknowledgedOnce(t *testing.T) {
	s := newScene(t, 1<<20)
	s.play("config DENY\nopen 4")
	const messages = 3 * maxOwed
	for id := 1; id <= messages; id++ {
		s.do("c", fmt.Sprintf("32 ['%s' %04x]", [...]string{"no/a", "a"}[id%2], id))
	}
	for id := 1; id <= messages; id += 2 {
		s.do("b", fmt.Sprintf("40 [%04x]", id))
	}
	answered := map[string]bool{}
	for ack := range slices.Chunk(s.sent[client], 4) {
		answered[string(ack)] = true
	}
	if len(answered) != messages || len(s.sent[client]) != 4*messages {
		t.Fatalf("%d of %d messages were answered, in %d bytes", len(answered), messages, len(s.sent[client]))
	}
}
