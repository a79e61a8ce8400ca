package bench

import (
	"cmp"
	"fmt"
	"time"
)

const brokerConnections figure = "most connections at the broker"

// sharedNode is a trial whose devices all travel over a shared link. Device i has stream i.
type sharedNode struct {
	*trial
	devices int
	// publisher is connected directly to the broker.
	publisher *client
	// otherSockets are those that the broker has without mqttwall.
	otherSockets int
}

func (t *trial) startShared(devices int, s setup) (*sharedNode, error) {
	n := &sharedNode{trial: t, devices: t.scaled(devices)}
	s.persistent, s.login, s.admin = true, true, true
	s.config = "[policy]\ndefault = \"allow\"\n"
	s.upstreamKeys = fmt.Sprintf("links = \"shared\"\nshared_topics = [%q]\n", allTopics) +
		onlyIf(t.hasGivenBroker() && t.BrokerProfile != "", fmt.Sprintf("profile = %q\n", t.BrokerProfile))
	s.beforeProxy = func() (err error) {
		t.ledger.open(n.devices, t.payload)
		if n.publisher, err = t.connect(publisherID(0), role{direct: true}); err == nil {
			n.otherSockets, err = sockets(t.broker.PID())
		}
		return err
	}
	return n, t.start(s)
}

// countConnections samples the broker's sockets during work, which must open none of its own there.
func (n *sharedNode) countConnections(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for most := 0; ; {
		open, err := sockets(n.broker.PID())
		if err != nil {
			n.fail(err)
		}
		most = max(most, open-n.otherSockets)
		select {
		case err := <-done:
			n.record(brokerConnections, float64(most))
			return err
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// putToSleep has each device subscribe and leave.
func (n *sharedNode) putToSleep(filter func(device int) string) error {
	return n.each(n.devices, func(i int) error {
		device, err := n.subscriber(subscriberID(i), filter(i), 1, role{})
		if err != nil {
			return err
		}
		return device.leave()
	})
}

func (n *sharedNode) wake(device int, r role) (*client, error) {
	r.progress = make(chan struct{}, 1)
	c, err := n.connect(subscriberID(device), r)
	if err == nil && !c.resumed {
		err = fmt.Errorf("the session of %s is gone", c.id)
	}
	return c, err
}

// visit has a device return, stay until it is served, and leave again.
func (n *sharedNode) visit(device int, r role, served func() bool) error {
	c, err := n.wake(device, r)
	if err != nil {
		return err
	}
	if err := c.waitUntil(served); err != nil {
		return err
	}
	return c.leaveSettled()
}

// leaveSettled pings first, so that the DISCONNECT cannot overtake the reader's last PUBACK.
func (c *client) leaveSettled() error {
	if err := c.ping(); err != nil {
		return err
	}
	return c.leave()
}

// reachAll proves that every sleeper is served: each is sent a message, and returns for it.
func (n *sharedNode) reachAll() error {
	// A broker may have no queue, so only a batch is ever under way.
	const batch = 2000
	for sent := 0; sent < n.devices; {
		for end := min(sent+batch, n.devices); sent < end; sent++ {
			n.publisher.add(n.ledger.streams[sent], 1)
		}
		if err := cmp.Or(n.publisher.flush(), n.awaitQueued(sent)); err != nil {
			return err
		}
	}
	err := n.each(n.devices, func(i int) error {
		s := n.ledger.streams[i]
		return n.visit(i, role{}, func() bool { return s.delivered.Load() == s.sent })
	})
	return cmp.Or(err, n.settle(), n.awaitQueued(0))
}

func (n *sharedNode) awaitQueued(messages int) error {
	return n.await("queued messages", scrapeInterval, func() int64 { return int64(messages) - n.queued() })
}
