package queue

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Receiver is whom a queue is sent to: the device, or the link to the broker.
type Receiver interface {
	// Ready reports whether m may be sent now, at qos. If so, it is about to be.
	Ready(m *Message, qos packet.QoS) bool
	// Accepts reports whether it may get m as p. If not, it accounts for m, which is then deleted.
	Accepts(m *Message, p packet.Publish) bool
	// PacketID chooses the id of a message that is about to be sent at qos.
	PacketID(f *InFlight, qos packet.QoS) packet.ID
	// Sending returns a PUBLISH in the form in which it now goes out.
	Sending(p packet.Publish) packet.Publish
}

// NoBarrier is the Barrier of a Sender that may send all.
const NoBarrier = math.MaxUint64

// Sender is the sending side of MQTT's handshakes, for one queue on one connection.
type Sender struct {
	Queue    *Queue
	Conn     *outbox.Conn
	Receiver Receiver
	// Window is how many messages may be unacknowledged.
	Window int
	// Barrier is the key of the first message that must not be sent yet.
	Barrier uint64
}

// Send sends first what the receiver left unacknowledged, in the first order
// (MQTT-4.4.0-1, MQTT-4.6.0-1), and then what waits.
func (s Sender) Send() {
	q := s.Queue
	if q.catchingUp {
		s.catchUp()
	}
	for !q.catchingUp && !s.Conn.Congested && q.head < s.Barrier && q.ahead.first() != nil {
		if q.ahead.first().QoS > 0 && s.windowFull() {
			break
		}
		if q.dropExpired() {
			continue
		}
		if m := q.ahead.first(); s.Overtakes(m.Topic, m.QoS, m.Retain) || !s.ready(m, m.QoS) {
			break
		}
		s.sendPublish(q.startFirst())
	}
	if !q.out.Frugal || !s.Blocked() {
		q.fetch(true, min(max(2*s.Window, 64), readAheadMessages))
	}
}

func (s Sender) windowFull() bool {
	q := s.Queue
	return len(q.inFlight) >= s.Window || q.inFlightBytes >= maxWindowBytes || q.out.Frugal && q.inFlightMemory >= q.out.Allowance(0)
}

// Blocked reports whether the receiver must read or acknowledge something before it gets more.
func (s Sender) Blocked() bool { return s.Conn.Congested || !s.Queue.catchingUp && s.windowFull() }

// sent lets a message for a device leave memory, since the device may never acknowledge it. One
// for the broker stays, as it may have to become a dead letter.
func (s Sender) sent(f *InFlight) {
	if s.Queue.table == store.ToDevice {
		s.Queue.setMessage(f, nil)
	}
}

// Overtakes reports whether the broker could retain a message before an earlier one on its topic, so
// that a will would outlast the birth message. MQTT keeps the order only within one QoS (MQTT-4.6.0-6).
func (s Sender) Overtakes(topic []byte, qos packet.QoS, retain bool) bool {
	return retain && s.Queue.table == store.ToBroker && slices.ContainsFunc(s.Queue.inFlight, func(f *InFlight) bool {
		return f.qos > qos && f.message != nil && f.message.Retain && bytes.Equal(f.message.Topic, topic)
	})
}

func (s Sender) ready(m *Message, qos packet.QoS) bool {
	return s.Receiver.Ready(m, min(qos, s.Conn.MaxQoS))
}

func (s Sender) catchUp() {
	q := s.Queue
	unacknowledged, republishing := 0, false
	for i := 0; i < len(q.inFlight); i++ {
		f := q.inFlight[i]
		if !f.Sent() {
			// Later messages wait behind one that is to be published again.
			if f.message == nil || f.stage == awaitingAck && (republishing || unacknowledged >= s.Window || s.Conn.Congested || !s.ready(f.message, f.qos)) {
				return
			}
			if !s.resend(f) {
				i--
				continue
			}
		}
		unacknowledged++
		republishing = republishing || f.stage == awaitingRepublish
	}
	q.catchingUp = republishing
}

// resend repeats a message's last packet, and reports whether it is still in flight.
func (s Sender) resend(f *InFlight) bool {
	s.Queue.out.Counts().Resent++
	if f.stage == awaitingAck {
		return s.sendPublish(f)
	}
	s.sendPubrel(f)
	return true
}

// sendPublish sends a message, or deletes it if the receiver must not get it. It
// reports whether the message is still in flight.
func (s Sender) sendPublish(f *InFlight) bool {
	q := s.Queue
	p := f.message.publish(q.clock.Now(), min(f.qos, s.Conn.MaxQoS))
	if f.message == unreadable {
		q.out.Note(notice.Unreadable)
	}
	if f.message == unreadable || !s.Receiver.Accepts(f.message, p) {
		if f.qos == 2 && !f.fresh && q.table == store.ToDevice {
			s.sendPubrel(f) // the device may remember the id
			return true
		}
		q.Finish(f)
		return false
	}
	if p.QoS > 0 {
		if p.ID, p.Dup = f.id, !f.fresh; p.ID == 0 { // MQTT-3.3.1-1, MQTT-3.3.1-3
			p.ID = s.Receiver.PacketID(f, p.QoS)
		}
		q.markSent(f, p.ID, p.QoS)
	}
	p = s.Receiver.Sending(p)
	s.Conn.SendPublish(&p)
	if s.sent(f); p.QoS == 0 {
		q.Finish(f)
	}
	return p.QoS > 0
}

func (s Sender) sendPubrel(f *InFlight) {
	if f.stage == awaitingAck {
		s.Queue.setStage(f, awaitingPubcomp) // MQTT-4.3.3-6
	}
	f.sentAt = s.Queue.clock.Now()
	s.sent(f)
	s.Conn.SendAck(packet.PUBREL, f.id, packet.Success)
}

// Acknowledged takes a PUBACK, PUBREC or PUBCOMP. If that ends a handshake, it
// returns the message, for the caller to Finish.
func (s Sender) Acknowledged(ack *packet.Ack) *InFlight {
	f := s.Queue.sentUnder(ack.ID)
	switch {
	case f == nil || (f.qos == 1) != (ack.Type == packet.PUBACK):
		if ack.Type == packet.PUBREC && f == nil && !ack.Code.Failed() {
			s.Conn.SendAck(packet.PUBREL, ack.ID, packet.PacketIdentifierNotFound)
		}
		return nil
	case ack.Type == packet.PUBREC && (!ack.Code.Failed() || f.stage != awaitingAck):
		s.sendPubrel(f)
		return nil
	case ack.Type == packet.PUBCOMP && f.stage == awaitingAck:
		return nil
	case f.stage == awaitingRepublish:
		s.Queue.Renew(f)
		f.sentAt = time.Time{}
		return nil
	}
	return f
}

// MakeWay sends what waits, and reports whether a QoS 0 message could now bypass
// the queue without overtaking anything.
func (s Sender) MakeWay() bool {
	q := s.Queue
	if q.Waiting() > 0 || q.catchingUp {
		s.Send()
	}
	return q.Waiting() == 0 && !q.catchingUp && !s.Conn.Congested && q.tail < s.Barrier
}

// Bypass sends a QoS 0 message without storing it.
func (s Sender) Bypass(p *packet.Publish) {
	p.Dup = false
	sent := s.Receiver.Sending(*p)
	s.Queue.out.Charge(s.Conn.SendPublish(&sent))
}
