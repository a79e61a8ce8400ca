package session

import "github.com/mqttwall/mqttwall/validate/packet"

const maxParkedBytes = 1 << 20

// offer is a device's PUBLISH on its way into the queue toward the broker.
type offer struct {
	qos packet.QoS
	id  packet.ID
	// message is nil if there is nothing to store, only an answer to give in turn.
	message *Message
	code    packet.Code
}

func (o offer) size() int {
	if o.message == nil {
		return 0
	}
	return len(o.message.row)
}

func (s *Session) devicePublished(p *packet.Publish) {
	if p.QoS == 2 && s.fromDevice.repeats(p.ID, digest(p.Topic, p.Payload)) {
		s.offer(offer{qos: p.QoS, id: p.ID})
		return
	}
	switch s.device.judge.Publish(judged(p)) {
	case Expel:
		s.closeDevice(packet.NotAuthorized, "a rule refused its PUBLISH")
	case Refuse:
		s.offer(offer{qos: p.QoS, id: p.ID, code: packet.NotAuthorized})
	case Permit:
		switch {
		case p.QoS == 0 && s.brokerAway():
			s.notify(causeBrokerAway, p.Topic, 1)
		case p.QoS == 0 && len(s.device.parked) == 0 && s.linkPublishes() && s.forward(s.brokerRoute(), p):
		default:
			s.offer(offer{qos: p.QoS, id: p.ID, message: newMessage(s.now, p)})
		}
	}
}

// offer takes a PUBLISH, or parks it unacknowledged until there is room.
func (s *Session) offer(o offer) {
	d := s.device
	switch {
	case o.qos == 0 && o.message == nil:
	case len(d.parked) == 0 && s.take(o):
	case o.qos > 0 && d.isParked(o):
		// A 3.x device has tired of waiting; the first copy's answer will do.
	default:
		d.parked = append(d.parked, o)
		d.parkedBytes += o.size()
	}
}

func (d *device) isParked(o offer) bool {
	for _, parked := range d.parked {
		if parked.id == o.id && parked.qos == o.qos && parked.message != nil && o.message != nil &&
			digest(parked.message.Topic, parked.message.Payload) == digest(o.message.Topic, o.message.Payload) {
			return true
		}
	}
	return false
}

// take stores and answers a PUBLISH, and reports whether there was room.
func (s *Session) take(o offer) bool {
	if m := o.message; m != nil {
		if s.storeFull || s.full(&s.toBroker) {
			return false
		}
		s.toBroker.push(&s.outbox, m, s.link != nil)
		if o.qos == 2 {
			s.fromDevice.add(&s.outbox, o.id, digest(m.Topic, m.Payload))
		}
	}
	s.device.acknowledge(o.qos, o.id, o.code)
	s.outbox.size += 4
	return true
}

// unpark takes what was parked as far as there is room, and reports whether it took any.
func (s *Session) unpark() bool {
	d := s.device
	taken := 0
	for taken < len(d.parked) && s.take(d.parked[taken]) {
		d.parkedBytes -= d.parked[taken].size()
		taken++
	}
	if taken > 0 {
		d.parked = append([]offer(nil), d.parked[taken:]...)
	}
	return taken > 0
}

// deviceBacklogged reports whether the device has sent all that can wait in
// memory: one window of publishes, or a run of requests.
func (s *Session) deviceBacklogged() bool {
	d := s.device
	return len(d.parked) > s.parkingWindow() || d.parkedBytes >= maxParkedBytes || len(s.requests) >= maxRequests
}

func (s *Session) parkingWindow() int {
	if s.device.version == packet.V5 {
		return deviceReceiveMaximum
	}
	return s.settings.MaxInflight
}
