package bench

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The overloads here are made of held sessions.
const (
	manyDevices   = 2000
	mediumPayload = 64 << 10
)

// park leaves n held sessions whose devices are away.
func (t *trial) park(n int, filter func(i int) string) error {
	return t.each(n, func(i int) error {
		device, err := t.join(heldPath, subscriberID(i), filter(i))
		if err == nil {
			device.leave()
		}
		return err
	})
}

func oneTopic(int) string { return loadTopic }

// queuePeak is the most that scrapes have shown to be queued.
type queuePeak struct{ messages, bytes int64 }

// scrape returns the most messages so far. A scrape that fails under load is a missed sample.
func (q *queuePeak) scrape(t *trial) int64 {
	if page, err := t.get("/metrics"); err == nil {
		q.messages = max(q.messages, sumOf(page, "mqttwall_queued_messages"))
		q.bytes = max(q.bytes, sumOf(page, "mqttwall_queued_bytes"))
	}
	return q.messages
}

func (q *queuePeak) follow(t *trial, want int, idle time.Duration) {
	t.follow(func() int64 { return q.scrape(t) }, want, idle)
}

func (q *queuePeak) record(t *trial) {
	t.record("most messages queued", float64(q.messages))
	t.record("most bytes queued, MiB", float64(q.bytes)/mebibyte)
}

// backlog publishes messages to absent devices, a burst at a time, and then has the devices return.
type backlog struct {
	messages, burst int
	acknowledge     bool
}

var (
	fanOut = backlog{messages: 8, burst: 8, acknowledge: true}.run
	// unacknowledged fills the default max_inflight. The broker would need 2 GiB for all of that at once.
	unacknowledged = backlog{messages: 16, burst: 1}.run
)

func (b backlog) run(t *trial) error {
	devices := t.scaled(manyDevices)
	if err := t.park(devices, oneTopic); err != nil {
		return err
	}
	if err := b.fill(t, devices); err != nil {
		return err
	}
	size, err := memory(t.proxy.PID(), peak)
	if err != nil {
		return err
	}
	t.record("peak memory before the devices return, MiB", size/mebibyte)
	var delivered atomic.Int64
	err = t.each(devices, func(i int) error {
		device, err := t.join(heldPath, subscriberID(i))
		if err == nil {
			go device.collect(&delivered, b.acknowledge)
		}
		return err
	})
	t.tally("delivered", &delivered, devices*b.messages)
	return err
}

func (b backlog) fill(t *trial, devices int) error {
	var queued queuePeak
	defer queued.record(t)
	publisher, err := t.join(directPath, publisherID(0))
	for n := 1; n <= b.messages && err == nil; n++ {
		_, err = publisher.ask(publication(loadTopic, n, noise(n, t.scaled(mediumPayload))), packet.PUBACK)
		if n%b.burst == 0 {
			queued.follow(t, n*devices, t.patience())
		}
	}
	return err
}

func overflow(t *trial) error {
	const tick = 10 * time.Millisecond
	if err := t.park(1, oneTopic); err != nil {
		return err
	}
	publisher, err := t.join(directPath, publisherID(0))
	if err != nil {
		return err
	}
	go publisher.awaitClose() // takes the acknowledgements
	rate, start := float64(t.scaled(27000)), time.Now()
	messages := max(1, int(rate*4*t.Duration.Seconds()))
	published := make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < messages && err == nil && t.sleep(tick); {
			var batch []byte
			for due := min(messages, int(rate*time.Since(start).Seconds())); n < due; n++ {
				batch = append(batch, publication(loadTopic, n, noise(n, payloadSize))...)
			}
			_, err = publisher.Write(batch)
		}
		published <- err
	}()
	var queued queuePeak
	defer queued.record(t)
	for len(published) == 0 && t.sleep(scrapeInterval) {
		queued.scrape(t)
	}
	t.record("published a second", float64(messages)/time.Since(start).Seconds())
	queued.follow(t, messages, t.Quiet)
	return <-published
}

func limitFiles(t *trial, s *setup) error {
	const fewest = 128 // for a shrunken run to start
	prlimit, err := rig.LookPath("prlimit")
	s.wrapper = []string{prlimit, fmt.Sprint("--nofile=", max(fewest, t.scaled(1024)))}
	return err
}

// exhaustFiles ends with enough bytes from a connected device that the store needs new files.
func exhaustFiles(t *trial) error {
	publisher, err := t.join(heldPath, publisherID(0))
	if err != nil {
		return err
	}
	sessions, parked := t.scaled(1000), 0
	for ; parked < sessions; parked++ {
		device, err := t.join(heldPath, subscriberID(parked), topicOf(parked))
		if err != nil {
			break // the figure says so
		}
		device.leave()
	}
	t.record(outOf("absent devices admitted", sessions), float64(parked))
	t.newcomers(t.scaled(50))

	var acknowledged atomic.Int64
	messages := t.scaled(1000)
	go func() {
		for n := range messages {
			if _, err := publisher.ask(publication(topicOf(n), n, noise(n, t.scaled(mediumPayload))), packet.PUBACK); err != nil {
				return
			}
			acknowledged.Add(1)
		}
	}()
	t.tally("messages of a connected device acknowledged", &acknowledged, messages)
	t.record(`"too many open files" in the logs`, float64(strings.Count(t.proxy.Log(), "too many open files")))
	return nil
}
