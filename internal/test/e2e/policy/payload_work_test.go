package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// schemaRules has a rule for each topic, named after it. Under "tree" and "strict-tree", each level
// of a payload doubles the work, unless results are remembered, which "strict-tree" rules out.
func schemaRules(t testing.TB, on string) (config string) {
	const tree = `"oneOf": [
		{"properties": {"c": {"$ref": "#"}}, "required": ["a"]},
		{"properties": {"c": {"$ref": "#"}}, "not": {"required": ["a"]}}]`
	for topic, schema := range map[string]string{
		"numbers": `"items": {"type": "integer", "minimum": 0}`, "tree": tree, "strict-tree": tree + `, "unevaluatedProperties": false`,
	} {
		config += fmt.Sprintf("[[rule]]\nname = %q\naction = 'deny'\non = [%q]\ntopics = ['%[1]s/#']\nunless_schema = %[3]q\n",
			topic, on, testbed.WriteFile(t, t.TempDir(), "schema.json", "{"+schema+"}"))
	}
	return config
}

func deepTree(leaf string) string {
	return strings.Repeat(`{"c":`, 63) + leaf + strings.Repeat("}", 63)
}

// numbers returns an array of about size bytes.
func numbers(size, last int) string { return fmt.Sprintf("[%s%d]", strings.Repeat("7,", size/2), last) }

func TestCostlyPayloadsAreJudgedOnceAndInOrder(t *testing.T) {
	t.Parallel()
	messages := []struct {
		topic, payload string
		passes         bool
	}{
		{"numbers", numbers(254<<10, 1), true},
		{"numbers", "[2]", true},
		{"strict-tree", deepTree("{}"), false},
		{"tree", deepTree("{}"), true},
		{"numbers", numbers(20<<10, -1), false},
		{"free", "last", true},
	}
	for _, on := range []string{"publish", "receive"} {
		t.Run(on, func(t *testing.T) {
			t.Parallel()
			onEachPathAt(t, []packet.Version{packet.V5}, schemaRules(t, on), func(s scene) {
				sender, receiver := s.connect("sender"), s.connect("receiver")
				receiver.Subscribe(1, "#")
				var passing []string
				for i, m := range messages {
					publish := probe.Message(m.topic, 1, m.payload)
					publish.ID = packet.ID(i + 1)
					if sender.Send(&publish); m.passes {
						passing = append(passing, m.payload)
					}
				}
				receiver.Receive(passing...)
				for _, want := range []testbed.Record{
					{"rule": "strict-tree", "detail": "the payload takes too much work to hold to the schema"},
					{"rule": "numbers", "detail": "the payload does not fit the schema at #/items/minimum"},
				} {
					s.wall.WaitAudit(want)
					if records := s.wall.Audit(want); len(records) != 1 {
						s.Errorf("audited as %v", records)
					}
				}
			})
		})
	}
}

func TestABystanderOvertakesCostlyPayloads(t *testing.T) {
	t.Parallel()
	const senders = 8
	s := newScene(t, schemaRules(t, "publish"), packet.V5, false)
	watcher, bystander := s.watch(), s.connect("bystander")
	var clients []*testbed.Client
	for i := range senders {
		clients = append(clients, s.connect(fmt.Sprint("sender-", i)))
	}
	for _, c := range clients {
		c.Publish("numbers", 0, numbers(254<<10, 1))
	}
	// Each of these needs the loop twice, so a loop that tested the arrays would finish those first.
	for i := range senders {
		bystander.Publish("numbers", 1, fmt.Sprintf("[%d]", i))
	}
	for arrays, small := 0, 0; small < senders; {
		m, err := watcher.Raw.Peek()
		testbed.Must(t, err)
		testbed.Must(t, watcher.Raw.Acknowledge(m))
		if len(m.Payload) < 10 {
			small++
		} else if arrays++; arrays == senders {
			t.Fatalf("all arrays passed before the bystander's message %d", small)
		}
	}
}

func TestAClientMayHangUpWhileItsPayloadIsTested(t *testing.T) {
	t.Parallel()
	onEachPathAt(t, []packet.Version{packet.V5}, schemaRules(t, "publish"), func(s scene) {
		watcher, device := s.watch(), s.connect("device")
		device.Publish("numbers", 0, numbers(100<<10, 1), "[2]")
		device.Raw.Close()
		watcher.Receive(numbers(100<<10, 1), "[2]")
	})
}

func TestAWillThatAReloadPutsUnderASchemaIsWithheld(t *testing.T) {
	t.Parallel()
	s := newScene(t, "", packet.V5, false)
	watcher := s.watch()
	var devices []*testbed.Client
	for _, last := range []int{-1, 1} {
		hello := s.hello(fmt.Sprint("device", last))
		hello.Will = &packet.Will{Topic: []byte("numbers"), Payload: []byte(numbers(40<<10, last))}
		devices = append(devices, testbed.Connect(t, s.wall.Addr, hello))
	}
	s.reload(schemaRules(t, "publish"))
	devices[0].Raw.Close()
	s.denied("numbers")
	devices[1].Raw.Close()
	watcher.Receive(numbers(40<<10, 1))
}

// BenchmarkBystander times a round trip under a schema while relayed clients flood the node with
// costly payloads.
func BenchmarkBystander(b *testing.B) {
	for _, load := range []struct {
		name, topic string
		senders     int
		payload     func(i int) string
	}{
		{"idle", "", 0, nil},
		{"1 tree", "tree", 1, func(i int) string { return deepTree(fmt.Sprint(i)) }},
		{"200 strict trees", "strict-tree", 200, func(i int) string { return deepTree(fmt.Sprint(i)) }},
		{"1 array", "numbers", 1, func(i int) string { return numbers(254<<10, i) }},
		{"100 arrays", "numbers", 100, func(i int) string { return numbers(254<<10, i) }},
		{"100 small arrays", "numbers", 100, func(i int) string { return numbers(100, i) }},
		{"100 small arrays under no rule", "free", 100, func(i int) string { return numbers(100, i) }},
	} {
		b.Run(load.name, func(b *testing.B) {
			broker := testbed.StartMosquitto(b, testbed.MosquittoOptions{Config: "set_tcp_nodelay true"})
			wall := testbed.StartWall(b, broker.Addr, schemaRules(b, "publish"))
			bystander := testbed.Connect(b, wall.Addr, probe.Clean(packet.V5, "bystander"))
			var flooding sync.WaitGroup
			defer flooding.Wait()
			for i := range load.senders {
				sender := testbed.Connect(b, wall.Addr, probe.Clean(packet.V5, fmt.Sprint("sender-", i))).Raw
				defer sender.Close()
				flooding.Go(func() {
					var pair []byte // that differ, as the answer to the last message is kept
					for n := range 2 {
						m := probe.Message(load.topic, 0, load.payload(n))
						pair = m.Append(pair, packet.V5)
					}
					for burst := slices.Repeat(pair, 1+64<<10/len(pair)); ; {
						if sender.SendRaw(burst) != nil {
							return
						}
					}
				})
			}
			var trips []time.Duration
			for b.Loop() {
				start := time.Now()
				bystander.Publish("numbers", 1, fmt.Sprintf("[%d]", len(trips)))
				trips = append(trips, time.Since(start))
			}
			slices.Sort(trips)
			b.ReportMetric(trips[len(trips)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(trips[len(trips)-1].Seconds()*1000, "worst-ms")
		})
	}
}
