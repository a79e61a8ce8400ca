package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// fleet is many publishers and one subscriber. Each message is a write of its own, at a pace that
// does not depend on the answers.
type fleet struct {
	setup
	clients int
}

func (f fleet) run(t *trial) error {
	publishers := make([]*client, t.scaled(f.clients))
	if err := t.start(f.setup); err != nil {
		return err
	}
	t.ledger.open(len(publishers), t.payload)
	t.ledger.timed = true
	if _, err := t.subscriber(subscriberID(0), allTopics, 1, role{}); err != nil {
		return err
	}
	err := t.each(len(publishers), func(i int) (err error) {
		publishers[i], err = t.connect(publisherID(i), role{})
		return err
	})
	if err != nil {
		return err
	}
	spent, err := t.meter(func() error { return t.pace(publishers) })
	t.record(cpuPerMessage, micros(spent.cpu)/float64(t.ledger.sent.Load()))
	t.ledger.recordLatencies(t.record)
	return cmp.Or(err, t.recordMemory(peakPerClient, peak, len(publishers)))
}

// pace sends in bursts about a millisecond apart, which is as fine as Go's timers go.
func (t *trial) pace(publishers []*client) error {
	const rate = 5000
	start, interval := time.Now(), time.Second/time.Duration(t.scaled(rate))
	for n := 0; time.Duration(n)*interval < t.Duration; n++ {
		time.Sleep(time.Duration(n)*interval - time.Since(start))
		i := n % len(publishers)
		if err := publishers[i].send(t.ledger.streams[i]); err != nil {
			return err
		}
	}
	return t.settle()
}

// flood is four publishers that each send to a subscriber of their own as fast as they may.
type flood struct {
	setup
	qos packet.QoS
	// window bounds a publisher's unacknowledged messages.
	window int
}

// maxLag bounds a stream's undelivered messages, so that the rate is one that could be kept up.
const maxLag = 1000

func (f flood) run(t *trial) error {
	if err := t.start(f.setup); err != nil {
		return err
	}
	t.ledger.open(4, t.payload)
	spent, err := f.over(t, t.ledger.streams, role{})
	t.record(cpuPerMessage, micros(spent.cpu)/float64(t.ledger.sent.Load()))
	return err
}

// over floods each stream with a pair of clients, and records the rate. It must be the trial's first traffic.
func (f flood) over(t *trial, streams []*stream, pair role) (cost, error) {
	publishers := make([]*client, len(streams))
	for i, s := range streams {
		pair.progress = make(chan struct{}, 1)
		_, err := t.subscriber(subscriberID(int(s.index)), string(s.topic), f.qos, pair)
		if err != nil {
			return cost{}, err
		}
		if publishers[i], err = t.connect(publisherID(int(s.index)), pair); err != nil {
			return cost{}, err
		}
	}
	spent, err := t.meter(func() error {
		ctx, cancel := context.WithTimeout(t.ctx, t.Duration)
		defer cancel()
		err := t.each(len(publishers), func(i int) error { return f.publish(ctx, publishers[i], streams[i]) })
		return cmp.Or(err, t.settle())
	})
	t.record(perSecond, float64(t.ledger.sent.Load())/spent.wall.Seconds())
	return spent, err
}

// publish sends in each write all that the limits allow.
func (f flood) publish(ctx context.Context, c *client, s *stream) error {
	for {
		room := min(f.window-c.inFlight(), maxLag-int(s.sent-s.delivered.Load()))
		for range room {
			c.add(s, f.qos)
		}
		if room > 0 {
			if err := c.flush(); err != nil {
				return err
			}
		}
		select {
		case <-c.progress:
		case <-ctx.Done():
			return nil
		}
	}
}

// ping times one message at a time from a publisher to a subscriber. Its runs are short and many,
// since they differ far more than the messages within one do.
func ping(t *trial) error {
	if err := t.start(setup{}); err != nil {
		return err
	}
	t.ledger.open(1, t.payload)
	t.ledger.timed = true
	pair := role{progress: make(chan struct{}, 1)}
	if _, err := t.subscriber(subscriberID(0), allTopics, 1, pair); err != nil {
		return err
	}
	publisher, err := t.connect(publisherID(0), pair)
	if err != nil {
		return err
	}
	_, err = t.meter(func() (err error) {
		for start := time.Now(); err == nil && time.Since(start) < t.Duration/5; {
			err = publisher.roundTrip(t.ledger.streams[0])
		}
		return cmp.Or(err, t.settle())
	})
	t.ledger.recordLatencies(t.record)
	return err
}

// roundTrip sends one message, and waits for its acknowledgement and its delivery.
func (c *client) roundTrip(s *stream) error {
	if err := c.send(s); err != nil {
		return err
	}
	return c.waitUntil(func() bool { return c.inFlight() == 0 && s.delivered.Load() == s.sent })
}

// waitUntil asks done after each read. The client's role needs progress.
func (c *client) waitUntil(done func() bool) error {
	limit := time.After(rig.Patience)
	for !done() {
		select {
		case <-c.progress:
		case <-c.t.ctx.Done():
			return context.Cause(c.t.ctx)
		case <-limit:
			return fmt.Errorf("a message of %s is lost or unacknowledged", c.id)
		}
	}
	return nil
}

// idle is connections that each carry one message there and back, and then fall silent.
type idle struct {
	setup
	clients int
}

func (w idle) run(t *trial) error {
	clients := make([]*client, t.scaled(w.clients))
	if err := t.start(w.setup); err != nil {
		return err
	}
	t.ledger.open(len(clients), t.payload)
	spent, err := t.meter(func() error {
		err := t.each(len(clients), func(i int) (err error) {
			if clients[i], err = t.subscriber(subscriberID(i), topicOf(i), 1, role{progress: make(chan struct{}, 1)}); err != nil {
				return err
			}
			return clients[i].roundTrip(t.ledger.streams[i])
		})
		t.sleep(t.Quiet)
		return cmp.Or(err, t.recordMemory(memoryPerClient, resident, len(clients)), t.recordMemory(peakPerClient, peak, len(clients)))
	})
	if err != nil {
		return err
	}
	t.record(memoryAtStart, t.startMemory/mebibyte)
	t.record("CPU to set up a client, µs", micros(spent.cpu)/float64(len(clients)))
	return t.each(len(clients), func(i int) error { return clients[i].ping() })
}
