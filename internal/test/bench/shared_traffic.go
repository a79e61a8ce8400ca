package bench

import (
	"cmp"
	"strconv"
	"time"
)

// neighbours floods the broker directly, on topics that are not shared. A side with a proxy has sleepers meanwhile.
type neighbours struct{ sleepers int }

func (w neighbours) run(t *trial) error {
	n, err := t.startShared(w.sleepers, setup{})
	if err != nil {
		return err
	}
	if t.proxy == nil {
		return w.flood(t)
	}
	if err := n.putToSleep(topicOf); err != nil {
		return err
	}
	t.sleep(t.Quiet) // for the side connection to close
	if err := w.flood(t); err != nil {
		return err
	}
	return n.reachAll()
}

func (neighbours) flood(t *trial) error {
	// Two pairs, the publisher and the link's three fit a broker that has only eight connections.
	streams := make([]*stream, 2)
	for i := range streams {
		streams[i] = t.ledger.addStream("other/" + strconv.Itoa(i))
	}
	_, err := flood{qos: 1, window: 100}.over(t, streams, role{direct: true})
	return err
}

// chatter is connected devices that all send a message to the next at once, in each round.
type chatter struct{ devices, rounds int }

func (c chatter) run(t *trial) error {
	n, err := t.startShared(c.devices, setup{})
	if err != nil {
		return err
	}
	devices := make([]*client, n.devices)
	return n.countConnections(func() error {
		start := time.Now()
		err := t.each(len(devices), func(i int) (err error) {
			devices[i], err = t.subscriber(subscriberID(i), topicOf(i), 1, role{})
			return err
		})
		if err != nil {
			return err
		}
		t.record("until all have connected and subscribed, s", time.Since(start).Seconds())
		return c.talk(n, devices)
	})
}

func (c chatter) talk(n *sharedNode, devices []*client) error {
	spent, err := n.meter(func() (err error) {
		for round := 0; round < c.rounds && err == nil; round++ {
			err = cmp.Or(n.passOn(devices), n.settle())
		}
		return err
	})
	if err != nil {
		return err
	}
	sent := float64(n.ledger.sent.Load())
	n.record(outOf("messages delivered", c.rounds*len(devices)), float64(n.ledger.delivered.Load()))
	n.record(perSecond, sent/spent.wall.Seconds())
	n.record(cpuPerMessage, micros(spent.cpu)/sent)
	return cmp.Or(n.recordMemory(peakPerClient, peak, len(devices)), n.awaitQueued(0))
}
