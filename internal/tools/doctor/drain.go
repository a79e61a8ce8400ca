package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	markerPrefix = "marker "
	// maxHaul is far more than any check publishes.
	maxHaul = 20000
)

// haul is what a subscriber got, without the markers.
type haul struct {
	messages []packet.Publish
	released []packet.ID // by PUBREL
}

// copies returns the messages with a payload.
func (h haul) copies(payload string) []packet.Publish {
	return slices.DeleteFunc(slices.Clone(h.messages), func(m packet.Publish) bool { return string(m.Payload) != payload })
}

// drain acknowledges and returns all that the broker has for a subscriber. It
// knows the end by a marker that the publisher sends to topic, at the QoS of the
// messages that it must not overtake (MQTT-4.6.0-6).
func (v *visit) drain(subscriber, publisher *client, topic string, qos packet.QoS) haul {
	v.markers++
	marker := fmt.Sprint(markerPrefix, v.markers)
	publisher.publish(topic, qos, marker)
	var h haul
	for seen, frames, lastHeard := false, 0, time.Now(); frames < maxHaul; {
		f, err := subscriber.Await(quiet, probe.Any)
		switch {
		case !errors.Is(err, probe.ErrTimeout):
			must(err)
			h.take(subscriber, f)
			seen, frames, lastHeard = seen || string(f.Publish.Payload) == marker, frames+1, time.Now()
		case seen:
			return h
		case time.Since(lastHeard) > v.Timeout:
			must(undelivered(topic))
		default:
			publisher.publish(topic, qos, marker) // A full queue may have dropped the last one.
		}
	}
	must(errors.New("the broker does not stop sending"))
	return h
}

// roundTrip publishes a message that the client has subscribed to, and returns it as it comes back.
func (v *visit) roundTrip(c *client, message packet.Publish) packet.Publish {
	must(c.Publish(message))
	f, err := c.Await(v.Timeout, func(f *probe.Frame) bool { return bytes.Equal(f.Publish.Payload, message.Payload) })
	if errors.Is(err, probe.ErrTimeout) {
		err = undelivered(string(message.Topic))
	}
	must(err)
	return f.Publish
}

func undelivered(topic string) error {
	return fmt.Errorf("messages published to %s do not reach a subscriber; see --topic-prefix", topic)
}

func (h *haul) take(subscriber *client, f *probe.Frame) {
	switch {
	case f.Type == packet.PUBREL:
		h.released = append(h.released, f.Ack.ID)
		must(subscriber.SendAck(packet.PUBCOMP, f.Ack.ID))
	case f.Publish.QoS == 1:
		must(subscriber.SendAck(packet.PUBACK, f.Publish.ID))
	case f.Publish.QoS == 2:
		must(subscriber.SendAck(packet.PUBREC, f.Publish.ID))
	}
	if f.Type == packet.PUBLISH && !bytes.HasPrefix(f.Publish.Payload, []byte(markerPrefix)) {
		h.messages = append(h.messages, f.Publish)
	}
}

// comeBack resumes a session and drains it. It subscribes again, so that the
// marker arrives even if the broker forgot the session.
func (v *visit) comeBack(id string, publisher *client, qos packet.QoS) haul {
	subscriber := v.resume(id)
	subscriber.subscribe(qos, v.topic)
	return v.drain(subscriber, publisher, v.topic, qos)
}

// flood publishes count numbered QoS 1 messages, or as many as it can within
// limit, and returns how many the broker accepted.
func (v *visit) flood(publisher *client, count int, limit time.Duration) (accepted int) {
	window, start := publisher.window(v.limits.MaxInflight), time.Now()
	for sent, answered := 0, 0; ; answered++ {
		for ; sent < count && sent-answered < window && time.Since(start) < limit; sent++ {
			message := probe.Message(v.topic, 1, fmt.Sprint(sent))
			message.ID = publisher.NextID()
			must(publisher.Send(&message))
		}
		if answered == sent {
			return accepted
		}
		f, err := publisher.Await(v.Timeout, probe.OfType(packet.PUBACK))
		must(err)
		if !f.Ack.Code.Failed() {
			accepted++
		}
	}
}

// distinct counts different payloads.
func (h haul) distinct() int {
	seen := map[string]bool{}
	for _, m := range h.messages {
		seen[string(m.Payload)] = true
	}
	return len(seen)
}
