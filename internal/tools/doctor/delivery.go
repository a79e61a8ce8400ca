package doctor

import (
	"errors"
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// usualWindow is the default of the upstream key delivery_window.
var usualWindow = upstream.DefaultLimits().DeliveryWindow

// Delivery is how the broker treats a connected subscriber that is slow to acknowledge, as a link is.
type Delivery struct {
	Accepted int `json:"accepted"` // of the burst that was published
	Window   int `json:"window"`   // sent before the first acknowledgement
	Queued   int `json:"queued"`   // kept behind the window; the rest was dropped
}

func checkDelivery(v *visit) Finding {
	subscriber := v.guest()
	subscriber.subscribe(1, v.topic)
	publisher := v.guest()
	accepted := v.flood(publisher, v.burst(), time.Hour)

	var got haul
	for _, f := range v.unacknowledged(subscriber) {
		got.take(subscriber, f)
	}
	window := got.distinct()
	got.messages = append(got.messages, v.drain(subscriber, publisher, v.topic, 1).messages...)
	d := Delivery{Accepted: accepted, Window: window, Queued: got.distinct() - window}
	v.delivery = &d
	switch {
	case d.drops():
		return found(Note, "sends %d unacknowledged, queues %d more, and drops the rest silently", d.Window, d.Queued)
	case d.Queued == 0:
		return found(OK, "sends all %d without waiting", d.Window)
	default:
		return found(OK, "sends %d unacknowledged, and queues %d or more", d.Window, d.Queued)
	}
}

// unacknowledged returns the messages that come while none is acknowledged. A PINGRESP is the marker.
func (v *visit) unacknowledged(subscriber *client) (frames []*probe.Frame) {
	must(subscriber.SendRaw(packet.AppendPingreq(nil)))
	_, err := subscriber.Await(v.Timeout, probe.OfType(packet.PINGRESP))
	must(err)
	for len(frames) < maxHaul {
		f, err := subscriber.Await(quiet, probe.OfType(packet.PUBLISH))
		if errors.Is(err, probe.ErrTimeout) {
			break
		}
		must(err)
		frames = append(frames, f)
	}
	return frames
}

func (d *Delivery) drops() bool { return d.Window+d.Queued < d.Accepted }

// describe advises on the queue even if d is nil, as every broker has some limit.
func (d *Delivery) describe() string {
	text := "A held subscriber acknowledges a message once it is on disk, so it is slower than a direct one.\n" +
		"The broker's queue for one subscriber must hold the largest burst that is published straight to\n" +
		"the broker. In mosquitto, that setting is max_queued_messages."
	switch {
	case d == nil:
		return text
	case d.drops():
		text += fmt.Sprintf("\nThis broker's queue holds %d messages.", d.Queued)
	default:
		text += fmt.Sprintf("\nThis broker lost nothing of a burst of %d.", d.Accepted)
	}
	if limited := d.Window > 0 && d.Window < d.Accepted; limited && d.Window != usualWindow {
		text += fmt.Sprintf("\nIt sends a subscriber %[1]d messages at a time, not %[2]d: set the upstream's delivery_window to %[1]d.", d.Window, usualWindow)
	} else if !limited && d.Window > usualWindow {
		text += fmt.Sprintf("\nIt sends a subscriber %[1]d messages or more at a time: the upstream's delivery_window can be %[1]d.", d.Window)
	}
	return text
}
