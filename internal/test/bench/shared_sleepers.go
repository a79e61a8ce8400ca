package bench

import (
	"cmp"
	"errors"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

const untilLinked figure = "from start until a message has been through the broker, s"

// moment is when the memory of sleepers is read.
type moment string

const (
	afterStart       moment = "after a start"
	afterCollections moment = "after one device's traffic"
	afterVisits      moment = "after all have fetched a message"
)

func (m moment) total() figure { return figure("memory per session " + m + ", KiB") }

func (m moment) added() figure { return figure("less an empty node " + m + ", KiB") }

// sleepers restarts a node whose devices are all away, and then gives it work.
type sleepers struct{ sessions int }

func (s sleepers) run(t *trial) error {
	n, err := t.startShared(s.sessions, setup{})
	if err != nil {
		return err
	}
	return n.countConnections(func() error {
		if err := s.fill(n); err != nil {
			return err
		}
		device, err := s.restart(n)
		if err != nil {
			return err
		}
		t.sleep(t.Quiet)
		if err := cmp.Or(afterStart.record(n), s.churn(n, device), afterCollections.record(n), device.leaveSettled()); err != nil {
			return err
		}
		_, err = t.meter(func() error {
			err := n.reachAll()
			t.sleep(t.Quiet)
			return cmp.Or(err, afterVisits.record(n))
		})
		return err
	})
}

func (sleepers) fill(n *sharedNode) (err error) {
	n.sleep(n.Quiet) // an empty node is one that has finished starting
	if n.startMemory, err = memory(n.proxy.PID(), resident); err != nil {
		return err
	}
	n.record("memory of an empty node, MiB", n.startMemory/mebibyte)
	start := time.Now()
	err = n.putToSleep(topicOf)
	n.record("sessions made a second", float64(n.devices)/time.Since(start).Seconds())
	return err
}

// restart returns device 0, whose message to itself shows that the link is up both ways.
func (sleepers) restart(n *sharedNode) (*client, error) {
	if err := n.proxy.Stop(); err != nil {
		return nil, err
	}
	start := time.Now()
	if err := n.startAgain(); err != nil {
		return nil, err
	}
	device, err := n.wake(0, role{})
	if err != nil {
		return nil, err
	}
	n.record("from start until a device has resumed, s", time.Since(start).Seconds())
	err = device.roundTrip(n.ledger.streams[0])
	n.record(untilLinked, time.Since(start).Seconds())
	cpu, cpuErr := cpuTime(n.proxy.PID())
	n.record("CPU until then, s", cpu.Seconds())
	return device, cmp.Or(err, cpuErr)
}

// churn has one device send to itself until the heap has grown to what the collector allows it.
func (sleepers) churn(n *sharedNode, device *client) error {
	const collections, burst, counter = 3, 500, "go_gc_duration_seconds_count"
	enough, deadline := n.metric(counter)+collections, time.Now().Add(4*rig.Patience)
	for n.metric(counter) < enough {
		if time.Now().After(deadline) {
			return errors.New("the traffic did not make the garbage collector run")
		}
		for range burst {
			device.add(n.ledger.streams[0], 1)
		}
		if err := cmp.Or(device.flush(), n.settle()); err != nil {
			return err
		}
	}
	return nil
}

func (m moment) record(n *sharedNode) error {
	size, err := memory(n.proxy.PID(), resident)
	n.record(m.total(), size/1024/float64(n.devices))
	n.record(m.added(), (size-n.startMemory)/1024/float64(n.devices))
	return err
}
