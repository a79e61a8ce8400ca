package doctor

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// How far each limit is looked for.
const (
	mostUnreleased = 50
	mostFilters    = 128
	largestWill    = 8 << 10
	largestPacket  = 1 << 20
)

// trial tries a size. It returns a finding only if the size did not work.
type trial func(size int) *Finding

func failed(status Status, observed string) *Finding {
	return &Finding{Status: status, Observed: observed}
}

// largest finds the greatest size up to most that works, given one that does, and
// what happens beyond it. No trial is over twice a size that has worked.
func largest(works, most int, try trial) (int, *Finding) {
	var failure *Finding
	fails := most + 1
	for justFailed := false; works+1 < fails; {
		size := (works + fails) / 2
		if failure == nil {
			size = min(2*works, most)
		} else if justFailed {
			size = works + 1 // Most limits are a power of two.
		}
		outcome := try(size)
		justFailed = failure == nil && outcome != nil
		if outcome == nil {
			works = size
		} else {
			fails, failure = size, outcome
		}
	}
	return works, failure
}

// limit notes and words the result of largest.
func limit(setting *int, unit string, works int, failure *Finding) Finding {
	if failure == nil {
		return found(OK, "%d %s or more", works, unit)
	}
	*setting = works
	return found(failure.Status, "at most %d %s; beyond that, %s", works, unit, failure.Observed)
}

func checkFilters(v *visit) Finding {
	most := mostFilters
	if size := v.limits.MaxPacketSize; size > 0 {
		// Keep a limit on the size from passing for one on the count.
		const header, perFilter = 8, len("/999") + 3
		most = min(most, (size-header)/(len(v.topic)+perFilter))
	}
	works, failure := largest(1, most, func(count int) *Finding {
		defer v.hangUp()
		return v.tryFilters(count)
	})
	return limit(&v.limits.MaxFilters, "filters", works, failure)
}

func (v *visit) tryFilters(count int) *Finding {
	filters := make([]string, count)
	for i := range filters {
		filters[i] = fmt.Sprint(v.topic, "/", i)
	}
	c := v.guest()
	many, marker := c.Subscription(0, filters...), c.Subscription(0, filters[0])
	answers := func(s *packet.Subscribe) func(*probe.Frame) bool {
		return func(f *probe.Frame) bool { return f.Type == packet.SUBACK && f.Suback.ID == s.ID }
	}
	must(c.Send(many, marker))
	_, err := c.Await(v.Timeout, answers(marker))
	if isRefusal(err) {
		return failed(Note, "it closes")
	}
	must(err)
	f, err := c.Await(quiet, answers(many))
	switch {
	case err != nil:
		return failed(Fault, "no reply")
	case len(f.Suback.Codes) != count:
		return failed(Fault, "too few codes in the SUBACK")
	case f.Suback.Codes[count-1].Failed():
		return failed(Note, "it refuses")
	default:
		return nil
	}
}

func checkWillSize(v *visit) Finding {
	try := func(size int) *Finding {
		defer v.hangUp()
		connect := probe.Clean(v.Version, v.newID())
		connect.Will = &packet.Will{Topic: []byte(v.topic), Payload: make([]byte, size)}
		_, err := v.try(connect)
		if isRefusal(err) {
			return failed(Note, "the client is refused")
		}
		must(err)
		return nil
	}
	const smallest = 16
	if try(smallest) != nil {
		return found(Note, "a client with a will is refused")
	}
	works, failure := largest(smallest, largestWill, try)
	return limit(&v.limits.MaxWillSize, "bytes", works, failure)
}

func checkPacketSize(v *visit) Finding {
	smallest := 128
	for smallest < len(v.topic)+16 {
		smallest *= 2
	}
	known := smallest
	works, failure := largest(smallest, largestPacket, func(size int) *Finding {
		defer v.hangUp()
		failure := v.tryPacket(size, known)
		if failure == nil {
			known = size
		}
		return failure
	})
	return limit(&v.limits.MaxPacketSize, "bytes", works, failure)
}

// tryPacket sends a packet of the given size, and behind it one of a size known
// to work, which serves as the marker and also fills up a frame that was cut short.
func (v *visit) tryPacket(size, known int) *Finding {
	subscriber, publisher := v.guest(), v.guest()
	if announced, ok := publisher.connack.Properties.Uint(packet.MaximumPacketSize); ok && size > int(announced) {
		return failed(Note, "its CONNACK forbids it")
	}
	subscriber.subscribe(1, v.topic)
	large, marker := v.packetOf(size, 'x'), v.packetOf(known, 'm')
	err := publisher.Publish(large)
	if isRefusal(err) {
		return failed(Note, "it closes or refuses")
	} else if errors.Is(err, probe.ErrTimeout) {
		return failed(Fault, "no reply")
	}
	must(err)
	must(v.guest().Publish(marker))
	switch got, err := subscriber.Peek(); {
	case bytes.Equal(got.Payload, large.Payload):
		return nil
	case bytes.Equal(got.Payload, marker.Payload):
		return failed(Fault, "acknowledged and dropped")
	case errors.Is(err, probe.ErrClosed):
		return failed(Fault, "acknowledged, and subscribers are cut off")
	case errors.Is(err, probe.ErrTimeout):
		must(err)
	}
	return failed(Fault, "acknowledged, and subscribers get a corrupt stream")
}

// packetOf returns a PUBLISH of size bytes, or one fewer where no frame has that size.
func (v *visit) packetOf(size int, fill byte) packet.Publish {
	message := packet.Publish{Topic: []byte(v.topic), QoS: 1}
	message.Payload = bytes.Repeat([]byte{fill}, size-message.Size(v.Version))
	for message.Size(v.Version) > size {
		message.Payload = message.Payload[1:]
	}
	return message
}

func checkQoS2Window(v *visit) Finding {
	subscriber, publisher := v.guest(), v.guest()
	subscriber.subscribe(1, v.topic)
	count := publisher.window(mostUnreleased)
	for n := range count {
		message := probe.Message(v.topic, 2, fmt.Sprint(n))
		message.ID = publisher.NextID()
		err := publisher.publishUnreleased(message)
		if isRefusal(err) {
			v.limits.MaxInflight = max(1, min(v.limits.MaxInflight, n))
			return found(Note, "at most %d; beyond that, it closes or refuses", n)
		}
		must(err)
	}
	for id := range packet.ID(count) {
		must(publisher.Release(id + 1))
	}
	if arrived := v.drain(subscriber, publisher, v.topic, 1).distinct(); arrived < count {
		v.limits.MaxInflight = max(1, min(v.limits.MaxInflight, arrived))
		return found(Fault, "%d acknowledged, %d delivered, the rest dropped silently", count, arrived)
	}
	return found(OK, "all %d delivered", count)
}
