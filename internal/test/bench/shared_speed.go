package bench

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"
)

const deliveriesPerSecond figure = "deliveries a second"

// announcements is one publisher at the broker, whose QoS 0 messages every device gets.
type announcements struct{ devices int }

// maxAhead is how many messages the publisher may be ahead of the last that all devices have.
const maxAhead = 100

func (w announcements) run(t *trial) error {
	n, err := t.startShared(w.devices, setup{})
	if err != nil {
		return err
	}
	s := t.ledger.streams[0]
	// arrivals counts the devices that have each of the messages under way.
	var arrivals [maxAhead]atomic.Int64
	progress := make(chan struct{}, 1)
	err = t.each(n.devices, func(i int) error {
		due := uint32(0)
		_, err := t.subscriber(subscriberID(i), string(s.topic), 0, role{onMessage: func(payload []byte) {
			if len(payload) != t.payload || binary.LittleEndian.Uint32(payload[4:]) != due {
				t.fail(fmt.Errorf("%s got % .8x when message %d was due", subscriberID(i), payload, due))
			}
			if slot := &arrivals[due%maxAhead]; slot.Add(1) == int64(n.devices) {
				slot.Store(0)
				t.ledger.delivered.Add(1)
				select {
				case progress <- struct{}{}:
				default:
				}
			}
			due++
		}})
		return err
	})
	if err != nil {
		return err
	}
	spent, err := t.meter(func() error {
		return t.keepAhead(maxAhead, progress, func(room int) error {
			for range room {
				n.publisher.add(s, 0)
			}
			return n.publisher.flush()
		})
	})
	deliveries := float64(t.ledger.sent.Load()) * float64(n.devices)
	t.record(deliveriesPerSecond, deliveries/spent.wall.Seconds())
	t.record("CPU per delivery, µs", micros(spent.cpu)/deliveries)
	return err
}

// keepAhead has send fill the room below a number of undelivered messages, for the trial's duration.
func (t *trial) keepAhead(undelivered int, progress <-chan struct{}, send func(room int) error) error {
	for over := time.After(t.Duration); ; {
		if room := undelivered - int(t.ledger.undelivered()); room > 0 {
			if err := send(room); err != nil {
				return err
			}
		}
		select {
		case <-progress:
		case <-over:
			return t.settle()
		case <-t.ctx.Done():
			return t.settle()
		}
	}
}

// readings is held devices that take turns to send one QoS 1 message each, to a subscriber at the broker.
type readings struct {
	devices int
	shared  bool
}

func (w readings) run(t *trial) error {
	s := held
	s.login, s.config = true, "[policy]\ndefault = \"allow\"\n"
	s.upstreamKeys = onlyIf(w.shared, "links = \"shared\"\nshared_topics = [\"commands/#\"]\n")
	if err := t.start(s); err != nil {
		return err
	}
	devices := make([]*client, t.scaled(w.devices))
	t.ledger.open(len(devices), t.payload)
	progress := make(chan struct{}, 1)
	_, err := t.subscriber(subscriberID(0), allTopics, 1, role{direct: true, progress: progress})
	err = cmp.Or(err, t.each(len(devices), func(i int) (err error) {
		devices[i], err = t.connect(publisherID(i), role{})
		return err
	}))
	if err != nil {
		return err
	}
	turn := 0
	spent, err := t.meter(func() error {
		return t.keepAhead(maxLag, progress, func(room int) (err error) {
			for ; room > 0 && err == nil; room, turn = room-1, (turn+1)%len(devices) {
				err = devices[turn].send(t.ledger.streams[turn])
			}
			return err
		})
	})
	t.record(perSecond, float64(t.ledger.sent.Load())/spent.wall.Seconds())
	t.record(cpuPerMessage, micros(spent.cpu)/float64(t.ledger.sent.Load()))
	return err
}
