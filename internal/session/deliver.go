package session

import (
	"math"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// route is a queue together with its receiver. Both directions deliver alike.
type route struct {
	*queue
	to *peer
	// window is how many messages may be unacknowledged.
	window int
	// barrier is the first message that must not be sent yet.
	barrier uint64
	// takenID is a packet id in use for something other than a message.
	takenID packet.ID
}

func (s *Session) deviceRoute() route {
	return route{queue: &s.toDevice, to: &s.device.peer, window: s.device.window, barrier: math.MaxUint64}
}

func (s *Session) brokerRoute() route {
	l := s.link
	r := route{queue: &s.toBroker, to: &l.peer, window: l.window, barrier: s.requestBarrier()}
	if l.exchange != nil {
		r.takenID = l.exchange.id
	}
	if s.stopping() {
		r.window, r.barrier = 0, 0
	} else if len(r.flights) > 0 && r.flights[0].suspect {
		// One message at a time shows which of them the broker hangs up on.
		r.window, r.barrier = 1, 0
	}
	return r
}

// pump sends a receiver first what it left unacknowledged, in the first order
// (MQTT-4.4.0-1, MQTT-4.6.0-1), and then what waits.
func (s *Session) pump(r route) {
	if r.catchingUp {
		s.catchUp(r)
	}
	for !r.catchingUp && !r.to.congested && r.head < r.barrier && r.first() != nil {
		if r.first().QoS > 0 && (len(r.flights) >= r.window || r.flightBytes >= maxWindowBytes) {
			break
		}
		if !s.dropExpired(r.queue) {
			f := r.launch(&s.outbox)
			s.sendPublish(r, f)
		}
	}
	r.fetch(&s.outbox, true, min(max(2*r.window, 64), readAheadMessages))
}

func (s *Session) catchUp(r route) {
	unacknowledged, inDoubt := 0, false
	for i := 0; i < len(r.flights); i++ {
		f := r.flights[i]
		if f.sentAt.IsZero() {
			// A doubtful message is published again, so later ones wait behind it.
			if f.message == nil || f.stage == published && (inDoubt || unacknowledged >= r.window || r.to.congested) {
				return
			}
			if !s.resend(r, f) {
				i--
				continue
			}
		}
		unacknowledged++
		inDoubt = inDoubt || f.stage == doubtful
	}
	r.catchingUp = inDoubt
}

// resend repeats a flight's last packet, and reports whether it is still in flight.
func (s *Session) resend(r route, f *flight) bool {
	s.outbox.ready.Resent++
	if f.stage == published {
		return s.sendPublish(r, f)
	}
	s.sendRelease(r, f)
	return true
}

// sendPublish sends a flight's message, or disposes of it if the receiver must
// not get it. It reports whether the flight goes on.
func (s *Session) sendPublish(r route, f *flight) bool {
	p := f.message.publish(s.now, min(f.qos, r.to.maxQoS))
	if !s.deliverable(r, f.message, &p) {
		if f.qos == 2 && !f.fresh && r.queue == &s.toDevice {
			s.sendRelease(r, f) // the device may remember the id
			return true
		}
		r.land(&s.outbox, f)
		return false
	}
	if p.QoS > 0 {
		if f.id == 0 {
			f.id = s.assignID(r, f, p.QoS)
		}
		p.ID, p.Dup = f.id, !f.fresh // MQTT-3.3.1-1, MQTT-3.3.1-3
		s.outbox.progressChanged = s.outbox.progressChanged || f.fresh || f.qos != p.QoS
		f.qos, f.fresh, f.sentAt = p.QoS, false, s.now
	}
	r.to.out = p.Append(r.to.out, r.to.version)
	if p.QoS == 0 {
		r.land(&s.outbox, f)
	}
	return p.QoS > 0
}

// deliverable reports whether the receiver may get p, and accounts for m if not.
func (s *Session) deliverable(r route, m *Message, p *packet.Publish) bool {
	switch {
	case m == unreadable:
		s.note(causeUnreadable)
	case r.queue == &s.toDevice:
		return s.deviceMayGet(p)
	case !r.to.takes(p):
		s.deadLetter(m, causeBrokerLimit, packet.Success)
	default:
		return true
	}
	return false
}

func (s *Session) sendRelease(r route, f *flight) {
	if f.stage == published {
		f.stage = released // MQTT-4.3.3-6
		s.outbox.progressChanged = true
	}
	f.sentAt = s.now
	r.to.sendAck(packet.PUBREL, f.id, packet.Success)
}

// acknowledged takes a PUBACK, PUBREC or PUBCOMP, and returns the flight that it ends, if any.
func (s *Session) acknowledged(r route, ack *packet.Ack) *flight {
	f := r.sentFlight(ack.ID)
	switch {
	case f == nil || (f.qos == 1) != (ack.Type == packet.PUBACK):
		if ack.Type == packet.PUBREC && f == nil && !ack.Code.Failed() {
			r.to.sendAck(packet.PUBREL, ack.ID, packet.PacketIdentifierNotFound)
		}
		return nil
	case ack.Type == packet.PUBREC && (!ack.Code.Failed() || f.stage != published):
		s.sendRelease(r, f)
		return nil
	case ack.Type == packet.PUBCOMP && f.stage == published:
		return nil
	case f.stage == doubtful:
		f.renew()
		f.sentAt = time.Time{}
		s.outbox.progressChanged = true
		return nil
	}
	return f
}

// oldestSent returns when the flight was sent that has waited longest for its answer.
func (q *queue) oldestSent() time.Time {
	if len(q.flights) == 0 {
		return time.Time{}
	}
	if !q.catchingUp {
		return q.flights[0].sentAt
	}
	var oldest time.Time
	for _, f := range q.flights {
		oldest = earlier(oldest, f.sentAt)
	}
	return oldest
}

// sendAgain has every flight sent again on the live connection, which only 3.x allows.
func (q *queue) sendAgain() {
	for _, f := range q.flights {
		f.sentAt = time.Time{}
	}
	q.catchingUp = true
}

// forward sends a QoS 0 message without storing it, if nothing waits that it would overtake.
func (s *Session) forward(r route, p *packet.Publish) bool {
	if r.waiting() > 0 || r.catchingUp {
		s.pump(r)
	}
	if r.waiting() > 0 || r.catchingUp || r.to.congested || r.tail >= r.barrier {
		return false
	}
	if r.queue == &s.toBroker && !r.to.takes(p) {
		return false
	}
	if r.queue == &s.toBroker || s.deviceMayGet(p) {
		p.Dup = false
		before := len(r.to.out)
		r.to.out = p.Append(r.to.out, r.to.version)
		s.outbox.size += len(r.to.out) - before
	}
	return true
}

func (s *Session) advanceQueues() {
	if s.device != nil {
		s.pump(s.deviceRoute())
	}
	s.trim()
	if s.linkPublishes() {
		s.pump(s.brokerRoute())
	}
	// Sending QoS 0 makes room at once, with no acknowledgement to come.
	for s.device != nil && s.unpark() && s.linkPublishes() {
		s.pump(s.brokerRoute())
	}
	if d := s.device; d != nil && d.unread {
		d.unread = !s.Wants(d.conn)
	}
}
