package sharedlink

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// item is a session's message on its way to the broker.
type item struct {
	from     *Member
	clientID string
	message  *queue.Message
	// properties have the Message Expiry Interval as it was when the message was lent.
	properties packet.Properties
	// key is that of its row in the session's queue, or 0 at QoS 0.
	key uint64
	// credit is what the session is told once it has gone out, unless that is 0.
	credit uint64
	// replay says that it was stored while the link was down.
	replay bool

	sender  *sender
	echo    *awaited
	strikes int
	// Of its present attempt:
	id     packet.ID
	qos    packet.QoS
	sentAt time.Time
	pubrec bool
}

// apply implements order.
func (it *item) apply(h *Hub, m *Member) {
	it.from = m
	h.publisher.take(it)
}

func (it *item) publish(maxQoS packet.QoS) packet.Publish {
	m := it.message
	return packet.Publish{QoS: min(m.QoS, maxQoS), Retain: m.Retain, Topic: m.Topic, Properties: it.properties, Payload: m.Payload}
}

func (it *item) size() int { return mailWeight + len(it.message.Row()) }

// lane is the publishing on one connection. Its session at the broker is clean, so after a break no
// handshake is resumed: what was not finished is published afresh.
type lane struct {
	conn
	// inFlight is oldest first.
	inFlight []*item
	atQoS2   int
}

// hasRoom keeps QoS 2 within max_inflight, beyond which some brokers acknowledge and discard.
func (l *lane) hasRoom(qos packet.QoS) bool {
	limit := l.hub.settings.Broker.MaxInflight
	return !l.Congested && (qos == 0 || len(l.inFlight) < l.Window && (qos == 1 || limit == 0 || l.atQoS2 < limit))
}

// outcome is what has come of trying to send a sender's first message.
type outcome uint8

const (
	gone outcome = iota
	// noRoom holds for the messages of all senders.
	noRoom
	// blocked waits for the echo of a message with the same bytes.
	blocked
)

// sendFirst tries the first message of s.
func (l *lane) sendFirst(s *sender) (outcome, *item) {
	h, it := l.hub, s.waiting[0]
	p := it.publish(l.MaxQoS)
	if it.key > 0 && it.from.hasLeft() || !l.Takes(&p) {
		s.pop()
		h.publisher.fail(it, notice.BrokerLimit, packet.Success)
		return gone, nil
	}
	if it.echo == nil {
		it.echo = h.echoes.expect(&p, it.from)
	}
	switch window := h.settings.Window; {
	case it.echo != nil && !h.echoes.admits(it.echo):
		return blocked, it
	case !l.hasRoom(p.QoS) || it.echo != nil && h.echoes.full() || p.QoS > 0 && window != nil && !window.Take(it.replay):
		return noRoom, it
	}
	s.pop()
	l.send(it, &p)
	return gone, it
}

func (l *lane) send(it *item, p *packet.Publish) {
	h := l.hub
	if it.echo != nil {
		h.echoes.add(it.echo)
	}
	if l.Version != packet.V5 && it.sentAt.IsZero() {
		h.prompt.Counts().DropProperties(p.Properties)
	}
	it.qos, it.sentAt, it.pubrec = p.QoS, h.clock.Now(), false
	if p.QoS > 0 {
		for p.ID = l.nextID(); l.find(p.ID) >= 0; {
			p.ID = l.nextID()
		}
		it.id, l.inFlight, l.atQoS2 = p.ID, append(l.inFlight, it), l.atQoS2+int(p.QoS/2)
		it.sender.inFlight++
	}
	if l.SendPublish(p); p.QoS == 0 {
		h.publisher.finish(it)
	}
}

func (l *lane) find(id packet.ID) int {
	return slices.IndexFunc(l.inFlight, func(it *item) bool { return it.id == id })
}

func (l *lane) acknowledged(ack *packet.Ack) {
	i := l.find(ack.ID)
	if i < 0 || (l.inFlight[i].qos == 1) != (ack.Type == packet.PUBACK) {
		return
	}
	h, it := l.hub, l.inFlight[i]
	switch {
	case ack.Type == packet.PUBREC && (!ack.Code.Failed() || it.pubrec):
		it.pubrec = true
		l.SendAck(packet.PUBREL, it.id, packet.Success)
		return
	case ack.Type == packet.PUBCOMP && !it.pubrec:
		return
	}
	copy(l.inFlight[1:i+1], l.inFlight[:i])
	l.inFlight[0], l.inFlight, l.atQoS2 = nil, l.inFlight[1:], l.atQoS2-int(it.qos/2)
	it.sender.inFlight--
	if ack.Code.Failed() && ack.Type != packet.PUBCOMP {
		h.echoes.remove(it.echo)
		h.publisher.refusedByBroker(it, ack.Code)
	} else {
		h.publisher.finish(it)
	}
}

// takeBack follows the end of the connection. It returns the messages that wait again.
func (l *lane) takeBack() (unfinished []*item) {
	h := l.hub
	for _, it := range slices.Backward(l.inFlight) {
		it.sender.inFlight--
		if it.pubrec && h.settings.Broker.QoS2AtPublish {
			h.publisher.finish(it)
			continue
		}
		h.echoes.doubt(it.echo)
		h.prompt.Counts().Resent++
		h.publisher.putBack(it)
		unfinished = append(unfinished, it)
	}
	l.inFlight, l.atQoS2 = nil, 0
	return unfinished
}

func (l *lane) ackDeadline() time.Time {
	if len(l.inFlight) == 0 {
		return time.Time{}
	}
	if deadline := l.inFlight[0].sentAt.Add(l.hub.settings.Broker.AckTimeout); deadline.After(l.unreadUntil) {
		return deadline
	}
	return l.unreadUntil
}

// answers ends the connection, and reports false, if the broker is overdue.
func (l *lane) answers() bool {
	if l.hub.clock.Due(l.ackDeadline()) {
		l.end(outbox.Close{Why: "the broker did not acknowledge a message in time"})
		return false
	}
	return l.alive()
}
