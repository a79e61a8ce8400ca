package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// The overloads here cost time rather than memory.
const (
	// expressionSchema has a validator go through the operands once for each operator, at each level.
	expressionSchema = `{"oneOf": [
  {"type": "object", "properties": {"op": {"const": "and"}, "args": {"items": {"$ref": "#"}}}},
  {"type": "object", "properties": {"op": {"const": "or"}, "args": {"items": {"$ref": "#"}}}},
  {"type": "string"}]}`
	numbersSchema = `{"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 100}}`

	schemaFile = "schema.json"
)

func nestedExpression(t *trial) string {
	const bytes, open, end = 450, `{"op":"or","args":[`, `]}`
	levels := t.scaled(20)
	padding := strings.Repeat("x", bytes-levels*len(open+end)-len(`""`))
	return strings.Repeat(open, levels) + `"` + padding + `"` + strings.Repeat(end, levels)
}

func manyNumbers(t *trial) string { return "[" + strings.Repeat("1,", t.scaled(254<<10/2)-1) + "1]" }

// schemaOverload publishes a valid payload, and behind it a message that no schema is asked about.
func schemaOverload(schema string, payload func(*trial) string) overload {
	const rule = "[[rule]]\naction = \"deny\"\non = [\"publish\"]\ntopics = [%q]\nunless_schema = %q\n"
	const checked, unchecked, marker = loadTopic + "/checked", loadTopic + "/unchecked", "next"
	prepare := func(t *trial, s *setup) error {
		s.config = fmt.Sprintf(rule, checked, schemaFile)
		return os.WriteFile(filepath.Join(t.dir, schemaFile), []byte(schema), 0o600)
	}
	return overload{prepare: prepare, load: func(t *trial) error {
		subscriber, err := t.join(directPath, subscriberID(0), loadTopic+"/#")
		if err != nil {
			return err
		}
		publisher, err := t.join(relayedPath, publisherID(0))
		if err != nil {
			return err
		}
		start := time.Now()
		_ = subscriber.SetDeadline(start.Add(3 * t.patience()))
		_, err = publisher.Write(slices.Concat(publication(checked, 0, []byte(payload(t))), publication(unchecked, 1, []byte(marker))))
		for ahead := 0.0; err == nil; ahead++ {
			var d delivery
			if d, err = subscriber.receive(); string(d.payload) == marker {
				t.record("until the client's next message arrives, ms", millis(time.Since(start)))
				t.record(outOf("payloads delivered ahead of it", 1), ahead)
				break
			}
		}
		return err
	}}
}

// manyFilters retains at QoS 0, since mosquitto queues only 1,000 messages of a higher QoS for a client.
func manyFilters(t *trial) error {
	const filtersAtOnce = 100
	retained, filters := t.scaled(5000), t.scaled(9999)
	publisher, err := t.join(directPath, publisherID(0))
	if err != nil {
		return err
	}
	var batch []byte
	for n := range retained {
		message := packet.Publish{Retain: true, Topic: []byte(topicOf(n)), Payload: noise(n, payloadSize)}
		batch = message.Append(batch, packet.V311)
	}
	if _, err := publisher.ask(packet.AppendPingreq(batch), packet.PINGRESP); err != nil {
		return err
	}
	others := make([]string, filters-1)
	for i := range others {
		others[i] = fmt.Sprintf("bench/+/%d", i)
	}
	device, err := t.join(heldPath, subscriberID(0))
	if err != nil {
		return err
	}
	for some := range slices.Chunk(others, filtersAtOnce) {
		if err := device.subscribe(some...); err != nil {
			return err
		}
	}
	var delivered atomic.Int64
	go device.collect(&delivered, true)
	start := time.Now()
	_, err = device.Write(subscription(allTopics))
	t.tally("delivered", &delivered, retained)
	t.record("time for that, s", time.Since(start).Seconds())
	return err
}

// pipeAudit makes standard output a FIFO whose only reader is mqttwall itself, which never reads it.
func pipeAudit(_ *trial, s *setup) error {
	s.wrapper = []string{"sh", "-c", `mkfifo unread && exec "$@" 3<>unread >unread`, "sh"}
	return nil
}

func fillAuditAndReload(t *trial) error {
	faulty := subscription(loadTopic)
	faulty[0] &^= 0x0f // MQTT-3.8.1-1
	// Their records come to several times the 64 KiB that a pipe holds.
	err := t.each(t.scaled(500), func(i int) error {
		p, err := t.join(relayedPath, fmt.Sprintf("%0200d", i))
		if err == nil {
			_, err = p.Write(faulty)
			p.awaitClose()
		}
		return err
	})
	if err != nil {
		return err
	}
	start := time.Now()
	if err := t.proxy.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	err = t.await("reload", memoryInterval, func() int64 { return 1 - int64(strings.Count(t.proxy.Log(), "config reloaded")) })
	t.record("reload, ms", millis(time.Since(start)))
	t.sleep(t.Quiet)
	return err
}

func timeStop(t *trial) error {
	start := time.Now()
	err := t.proxy.Stop()
	t.record("stop, ms", millis(time.Since(start)))
	return err
}
