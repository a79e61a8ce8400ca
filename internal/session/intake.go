package session

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const maxParkedBytes = 1 << 20

// incoming is a device's PUBLISH on its way into the queue toward the broker.
type incoming struct {
	qos packet.QoS
	id  packet.ID
	// message is nil if there is nothing to store, only an answer to give in turn.
	message *queue.Message
	code    packet.Code
}

func (in incoming) size() int {
	if in.message == nil {
		return 0
	}
	return len(in.message.Row())
}

func (in incoming) digest() uint64 { return queue.Digest(in.message.Topic, in.message.Payload) }

func (in incoming) repeats(earlier incoming) bool {
	return in.id == earlier.id && in.qos == earlier.qos && in.message != nil && earlier.message != nil && in.digest() == earlier.digest()
}

func (d *device) published(p *packet.Publish) {
	s := d.session
	if p.QoS == 2 && s.receipts.Repeats(p.ID, queue.Digest(p.Topic, p.Payload)) {
		d.takeInTurn(incoming{qos: p.QoS, id: p.ID})
		return
	}
	ruling := d.judge.Publish(judged(p))
	d.publishedRetained = d.publishedRetained || p.Retain && ruling == Permit
	switch {
	case ruling == Expel:
		s.closeDevice(packet.NotAuthorized, "a rule refused its PUBLISH")
	case ruling == Refuse:
		d.takeInTurn(incoming{qos: p.QoS, id: p.ID, code: packet.NotAuthorized})
	case p.QoS == 0 && len(d.parked) == 0 && s.link.Bypass(p):
	case p.QoS == 0 && !p.Retain && s.link.Status().BrokerAway: // a retained one is state, and waits for the broker
		s.out.NoteTopic(notice.BrokerAway, p.Topic)
	default:
		d.takeInTurn(incoming{qos: p.QoS, id: p.ID, message: queue.NewMessage(s.clock.Now(), p)})
	}
}

// takeInTurn takes a PUBLISH, or parks it unacknowledged until there is room.
func (d *device) takeInTurn(in incoming) {
	switch {
	case in.qos == 0 && in.message == nil:
	case len(d.parked) == 0 && d.take(in):
	case in.qos > 0 && slices.ContainsFunc(d.parked, in.repeats):
		// A 3.x device has tired of waiting; the first copy's answer will do.
	default:
		d.parked = append(d.parked, in)
		d.parkedBytes += in.size()
	}
}

// take stores and answers a PUBLISH, and reports whether there was room.
func (d *device) take(in incoming) bool {
	s := d.session
	isState := in.qos == 0 && in.message != nil && in.message.Retain && !s.link.Status().State.Connected()
	switch {
	case in.message == nil, isState && s.toBroker.ReplaceState(in.message):
	case s.storeFull || s.toBroker.Full():
		return false
	case isState:
		s.toBroker.PushState(in.message)
	default:
		s.queueForBroker(in.message)
		if in.qos == 2 {
			s.receipts.Add(in.id, in.digest())
		}
	}
	d.Acknowledge(in.qos, in.id, in.code)
	s.out.Charge(4)
	return true
}

// takeParked takes what was parked as far as there is room, and reports whether it took any.
func (d *device) takeParked() bool {
	taken := 0
	for taken < len(d.parked) && d.take(d.parked[taken]) {
		d.parkedBytes -= d.parked[taken].size()
		taken++
	}
	if taken > 0 {
		d.parked = append([]incoming(nil), d.parked[taken:]...)
	}
	return taken > 0
}

// dropParked accounts for the parked messages that a device which has left will not repeat.
func (d *device) dropParked() {
	for _, in := range d.parked {
		if in.qos == 0 && in.message != nil {
			d.session.out.NoteTopic(notice.ParkedQoS0, in.message.Topic)
		}
	}
	d.parked = nil
}

// mayRead is false once the device has sent all that can wait in memory: one
// window of messages, a run of requests, or a commit's worth of changes.
func (d *device) mayRead() bool {
	s := d.session
	return len(d.parked) <= d.parkingWindow() && d.parkedBytes < s.out.Allowance(maxParkedBytes) &&
		!s.requests.Full() && !s.out.Full()
}

func (d *device) parkingWindow() int {
	if d.Version == packet.V5 {
		return deviceReceiveMaximum
	}
	return d.session.settings.MaxInflight
}
