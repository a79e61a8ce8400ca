package bench

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The overloads here are made of large packets.
const (
	largeClients = 60
	// largePayload leaves room for the headers within the default max_packet_size.
	largePayload = 16*mebibyte - 256
	loadTopic    = "load"
)

// abandon has each peer write data and no more, and counts those that the server then closes.
func abandon(peers []*peer, data []byte) (written, closed *atomic.Int64) {
	written, closed = new(atomic.Int64), new(atomic.Int64)
	for _, p := range peers {
		go func() {
			if _, err := p.Write(data); err == nil {
				written.Add(1)
			}
			p.awaitClose()
			closed.Add(1)
		}()
	}
	return written, closed
}

func unfinished(t *trial) error {
	peers, err := t.crowd(t.scaled(largeClients), relayedPath)
	if err != nil {
		return err
	}
	frame := publication(loadTopic, 0, noise(0, t.scaled(largePayload)))
	written, closed := abandon(peers, frame[:len(frame)-1])
	t.sleep(15 * t.Quiet) // by default, past the frame_timeout of a minute
	t.record(outOf("clients that could write it all", len(peers)), float64(written.Load()))
	t.record(outOf("clients closed", len(peers)), float64(closed.Load()))
	size, err := memory(t.proxy.PID(), resident)
	t.record("memory at the end, MiB", size/mebibyte)
	return err
}

func unfinishedConnects(t *trial) error {
	peers := make([]*peer, t.scaled(5000))
	err := t.each(len(peers), func(i int) (err error) {
		peers[i], err = t.dial(relayedPath)
		return err
	})
	if err != nil {
		return err
	}
	// Four fields of nearly the greatest length come to just under max_connect_size.
	field := bytes.Repeat([]byte("x"), t.scaled(65500))
	hello := probe.Login(probe.Clean(packet.V311, string(field)), string(field), string(field))
	hello.Will = &packet.Will{Topic: []byte(loadTopic), Payload: field}
	frame := hello.Append(nil)
	written, closed := abandon(peers, frame[:len(frame)*99/100])
	t.tally("connections that could write it all", written, len(peers))
	t.newcomers(t.scaled(20))
	t.sleep(t.Quiet)
	t.record(outOf("connections closed", len(peers)), float64(closed.Load()))
	return nil
}

// unread sends two messages and no more, since mosquitto copies each for each subscriber.
func (via path) unread(t *trial) error {
	const messages = 2
	peers, err := t.crowd(t.scaled(largeClients), via, loadTopic)
	if err != nil {
		return err
	}
	publisher, err := t.join(directPath, publisherID(0))
	for n := 0; n < messages && err == nil; n++ {
		_, err = publisher.ask(publication(loadTopic, n, noise(n, t.scaled(largePayload))), packet.PUBACK)
	}
	if err != nil {
		return err
	}
	t.sleep(2 * t.Quiet)
	var delivered atomic.Int64
	for _, p := range peers {
		go p.collect(&delivered, true)
	}
	t.tally("delivered once they read again", &delivered, messages*len(peers))
	return nil
}

func (via path) largeMessages(t *trial) error {
	subscriber, err := t.join(directPath, "collector", loadTopic)
	if err != nil {
		return err
	}
	peers, err := t.crowd(t.scaled(largeClients), via)
	if err != nil {
		return err
	}
	var acknowledged, delivered atomic.Int64
	go subscriber.collect(&delivered, true)
	payload := noise(0, t.scaled(largePayload))
	frame, start := publication(loadTopic, 0, payload), time.Now()
	for i, p := range peers {
		go func() {
			// Only the start of each payload is its own, or this process would need a gigabyte.
			const own = 16
			at := len(frame) - len(payload)
			if _, err := (&net.Buffers{frame[:at], noise(i, own)}).WriteTo(p.Conn); err != nil {
				return
			}
			if _, err := p.ask(frame[at+own:], packet.PUBACK); err == nil {
				acknowledged.Add(1)
			}
		}()
	}
	t.tally("acknowledged", &acknowledged, len(peers))
	t.tally("delivered", &delivered, len(peers))
	t.record("time for that, s", time.Since(start).Seconds())
	return nil
}
