package bench

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const allTopics = "bench/#"

func topicOf(stream int) string { return "bench/" + strconv.Itoa(stream) }

func publisherID(i int) string { return "publisher-" + strconv.Itoa(i) }

func subscriberID(i int) string { return "subscriber-" + strconv.Itoa(i) }

// ledger accounts for every message. Each payload names its stream, its number in it and the time
// of sending, and must arrive whole, once and in order.
type ledger struct {
	streams     []*stream
	payloadSize int
	epoch       time.Time
	timed       bool // latencies are kept

	sent, delivered, unacknowledged atomic.Int64

	mu        sync.Mutex
	latencies []time.Duration
}

// stream is the messages of one topic. It has one publisher and one subscriber.
type stream struct {
	index     uint32
	topic     []byte
	sent      uint32 // belongs to the publisher
	delivered atomic.Uint32
}

func (l *ledger) open(streams, payloadSize int) {
	l.payloadSize, l.epoch = payloadSize, time.Now()
	for i := range streams {
		l.addStream(topicOf(i))
	}
}

func (l *ledger) addStream(topic string) *stream {
	s := &stream{index: uint32(len(l.streams)), topic: []byte(topic)}
	l.streams = append(l.streams, s)
	return s
}

// stamp makes payload the next message of s.
func (l *ledger) stamp(payload []byte, s *stream) {
	binary.LittleEndian.PutUint32(payload, s.index)
	binary.LittleEndian.PutUint32(payload[4:], s.sent)
	if l.timed {
		binary.LittleEndian.PutUint64(payload[8:], uint64(time.Since(l.epoch)))
	}
	for rest := payload[16:]; len(rest) >= 8; rest = rest[8:] {
		binary.LittleEndian.PutUint64(rest, rand.Uint64()) // or a store would compress it away
	}
	s.sent++
}

// check books one delivery to its stream. The caller adds it to delivered.
func (l *ledger) check(payload []byte) error {
	if len(payload) != l.payloadSize || int(binary.LittleEndian.Uint32(payload)) >= len(l.streams) {
		return fmt.Errorf("a payload of %d bytes arrived that was never sent", len(payload))
	}
	s := l.streams[binary.LittleEndian.Uint32(payload)]
	if number, due := binary.LittleEndian.Uint32(payload[4:]), s.delivered.Add(1)-1; number != due {
		return fmt.Errorf("message %d of %s arrived when %d was due", number, s.topic, due)
	}
	if l.timed {
		latency := time.Since(l.epoch) - time.Duration(binary.LittleEndian.Uint64(payload[8:]))
		l.mu.Lock()
		defer l.mu.Unlock()
		l.latencies = append(l.latencies, latency)
	}
	return nil
}

func (l *ledger) undelivered() int64 { return l.sent.Load() - l.delivered.Load() }

// balance is the last word on a run.
func (l *ledger) balance() error {
	if l.sent.Load() == 0 || l.undelivered() != 0 || l.unacknowledged.Load() != 0 {
		return fmt.Errorf("%d messages were sent and %d delivered, with %d unacknowledged",
			l.sent.Load(), l.delivered.Load(), l.unacknowledged.Load())
	}
	return nil
}

func (l *ledger) recordLatencies(record func(figure, float64)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.latencies) == 0 {
		return
	}
	slices.Sort(l.latencies)
	record(p50, micros(l.latencies[len(l.latencies)/2]))
	record(p99, micros(l.latencies[len(l.latencies)*99/100]))
	record(p999, micros(l.latencies[len(l.latencies)*999/1000]))
}
