package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"
)

const untilAcknowledged figure = "until the link has acknowledged it, s"

// broadcast sends one large message to sleepers that all have the same topic.
type broadcast struct{ sleepers int }

func (b broadcast) run(t *trial) error {
	n, err := t.startShared(b.sleepers, setup{payload: mediumPayload, packetLog: true})
	if err != nil {
		return err
	}
	if err := n.putToSleep(func(int) string { return topicOf(0) }); err != nil {
		return err
	}
	before, err := b.tables(t)
	if err != nil {
		return err
	}
	if err := b.send(n); err != nil {
		return err
	}
	after, err := b.tables(t)
	if err != nil {
		return err
	}
	t.record("growth of the store's tables, KiB", (after-before)/1024)
	return b.fetch(n)
}

// tables restarts mqttwall first, which moves all that is in the write-ahead log into them.
func (broadcast) tables(t *trial) (float64, error) {
	if err := t.proxy.Stop(); err != nil {
		return 0, err
	}
	err := t.startAgain()
	t.sleep(t.Quiet)
	return t.diskUsed().tables, err
}

func (b broadcast) send(n *sharedNode) error {
	log, err := os.Open(n.broker.LogPath)
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := log.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	before, beforeErr := written(n.proxy.PID())
	n.ledger.sent.Add(int64(n.devices - 1)) // the copies
	spent, err := n.meter(func() error { return cmp.Or(n.publisher.send(n.ledger.streams[0]), b.awaitAck(n.trial, log)) })
	after, afterErr := written(n.proxy.PID())
	n.record(untilAcknowledged, spent.wall.Seconds())
	n.record("written to disk until then, KiB", (after-before)/1024)
	return cmp.Or(err, beforeErr, afterErr, n.awaitQueued(n.devices))
}

// awaitAck follows mosquitto's log. The link is its only subscriber, and is sent nothing else.
func (broadcast) awaitAck(t *trial, log io.Reader) error {
	var lines bytes.Buffer
	return t.await("PUBACK of the link", time.Millisecond, func() int64 {
		if _, err := lines.ReadFrom(log); err != nil {
			t.fail(err)
		}
		if bytes.Contains(lines.Bytes(), []byte("Received PUBACK from mqttwallink")) {
			return 0
		}
		return 1
	})
}

// fetch books the copies itself, since a stream has only one subscriber.
func (broadcast) fetch(n *sharedNode) error {
	err := n.each(n.devices, func(i int) error {
		var served atomic.Bool
		take := func(payload []byte) {
			if !bytes.Equal(payload, n.publisher.payload) || served.Swap(true) {
				n.fail(fmt.Errorf("%s got a changed or a second copy", subscriberID(i)))
			}
			n.ledger.delivered.Add(1)
		}
		return n.visit(i, role{onMessage: take}, served.Load)
	})
	return cmp.Or(err, n.settle(), n.awaitQueued(0))
}
