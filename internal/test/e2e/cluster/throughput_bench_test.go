package cluster_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const publishers = 4

var payload = strings.Repeat("x", 64)

// BenchmarkThroughput times QoS 1 messages from held devices until a subscriber at mosquitto has them all.
func BenchmarkThroughput(b *testing.B) {
	server := pgtest.Start(b)
	for _, load := range []struct{ window, each int }{{1, 2000}, {100, 20000}} {
		for _, kind := range []string{"embedded", "postgres"} {
			b.Run(fmt.Sprintf("window_%d/%s", load.window, kind), func(b *testing.B) {
				broker := testbed.StartMosquitto(b, testbed.MosquittoOptions{})
				s := newScene(b, server)
				n, config := s.newNode(), "max_inflight = 100\n"
				if kind == "postgres" {
					config += s.storeTableVia(server.Addr(), n, 0)
				}
				n.Configure(n.Config(broker.Addr, config))
				n.start()
				subscriber := testbed.Connect(b, broker.Addr, clean("subscriber"))
				subscriber.Subscribe(0, "readings")
				devices := connectPublishers(b, n)
				for b.Loop() {
					wait := flood(b, devices, load.window, load.each)
					for range publishers * load.each {
						subscriber.Peek(payload)
					}
					wait()
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.N*publishers*load.each)/b.Elapsed().Seconds(), "messages/s")
			})
		}
	}
}

func connectPublishers(b *testing.B, n *node) (devices []*probe.Client) {
	for i := range publishers {
		devices = append(devices, testbed.Connect(b, n.Addr, held(packet.V311, fmt.Sprint("publisher", i))).Raw)
	}
	return devices
}

func flood(b *testing.B, devices []*probe.Client, window, each int) (wait func()) {
	var all sync.WaitGroup
	for _, device := range devices {
		all.Go(func() {
			var err error
			for sent, acked := 0, 0; acked < each && err == nil; {
				if sent < each && sent-acked < window {
					sent, err = sent+1, device.Send(reading(1, device.NextID(), payload))
				} else {
					acked++
					_, err = device.Expect(packet.PUBACK)
				}
			}
			if err != nil {
				b.Error(err)
			}
		})
	}
	return all.Wait
}

// BenchmarkFootprint measures the database, indexes included, and how fast one node creates sessions.
func BenchmarkFootprint(b *testing.B) {
	const sessions, each = 5000, 20000
	server := pgtest.Start(b)
	for b.Loop() {
		s := startDefault(b, server)
		size := func(table string) (bytes float64) {
			_, err := fmt.Sscan(s.query(`SELECT pg_total_relation_size($1::text::regclass)::text`, table)[0], &bytes)
			testbed.Must(b, err)
			return bytes
		}
		began := time.Now()
		s.populate(s.nodes[0], sessions)
		b.ReportMetric(sessions/time.Since(began).Seconds(), "new-sessions/s")
		b.ReportMetric((size("mqttwall_sessions")+size("mqttwall_state"))/sessions, "B/session")
		devices := connectPublishers(b, s.nodes[1])
		s.nodes[0].Kill()
		s.broker.Stop()
		flood(b, devices, 100, each)()
		b.ReportMetric(size("mqttwall_messages")/(publishers*each), "B/message")
		s.end()
	}
	b.ReportMetric(0, "ns/op")
}
