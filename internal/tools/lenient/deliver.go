package lenient

import (
	"math"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// delivery is a message in flight toward a client.
type delivery struct {
	packet.Publish
	pubrelSent bool // PUBREC has come
	sent       bool // on this connection
	sentAt     time.Time
}

func (b *Core) enqueue(s *session, m message) {
	if s.conn == nil && (b.NoOfflineQueue || m.QoS == 0) || exceeds(len(s.queue)+1, b.MaxQueued) {
		return
	}
	s.queue = append(s.queue, m)
	b.flush(s)
}

func (b *Core) window(c *conn) int {
	window := math.MaxUint16
	if b.Window > 0 {
		window = b.Window
	}
	if c.window > 0 && !b.IgnoreReceiveMaximum {
		window = min(window, c.window)
	}
	return window - c.leaked
}

// flush sends what the window allows: first what an earlier connection left in flight.
func (b *Core) flush(s *session) {
	if s.conn == nil {
		return
	}
	window := b.window(s.conn)
	for i := range s.inflight {
		if d := &s.inflight[i]; !d.sent {
			if i >= window {
				return
			}
			b.resend(s.conn, d)
		}
	}
	for len(s.queue) > 0 && (s.queue[0].QoS == 0 || len(s.inflight) < b.window(s.conn)) {
		m := s.queue[0]
		s.queue = s.queue[1:]
		b.transmit(s, m)
	}
}

func (b *Core) transmit(s *session, m message) {
	if life, ok := seconds(m.Properties, packet.MessageExpiryInterval); ok {
		left := life - b.now.Sub(m.at).Truncate(time.Second)
		if left <= 0 {
			return
		}
		m.Properties = m.Properties.Without(packet.MessageExpiryInterval).
			WithUint(packet.MessageExpiryInterval, uint32(left.Seconds()))
	}
	if exceeds(m.Size(s.conn.version), s.conn.maxPacket) {
		if b.OversizeLeaksWindow && m.QoS > 0 {
			s.conn.leaked++
		}
		return // MQTT-3.1.2-25
	}
	if m.QoS > 0 {
		m.ID = b.nextID(s)
		s.inflight = append(s.inflight, delivery{Publish: m.Publish, sent: true, sentAt: b.now})
	}
	b.send(s.conn, &m.Publish)
}

func (b *Core) nextID(s *session) packet.ID {
	last := &s.lastID
	if b.GlobalIDs {
		last = &b.lastID
	}
	if b.WrapIDsAt > 0 {
		*last = *last%b.WrapIDsAt + 1
		return *last
	}
	for {
		if *last = *last%math.MaxUint16 + 1; s.findInflight(*last) < 0 {
			return *last
		}
	}
}

func (s *session) findInflight(id packet.ID) int {
	return slices.IndexFunc(s.inflight, func(d delivery) bool { return d.ID == id })
}

func (b *Core) resend(c *conn, d *delivery) {
	d.sent, d.sentAt, d.Dup = true, b.now, !b.ResendWithoutDup
	if d.pubrelSent {
		b.send(c, &packet.Ack{Type: packet.PUBREL, ID: d.ID})
	} else {
		b.send(c, &d.Publish)
	}
}

func (b *Core) resendOverdue(s *session) {
	for i := range s.inflight {
		if d := &s.inflight[i]; d.sent && b.now.Sub(d.sentAt) >= b.ResendAfter {
			b.resend(s.conn, d)
		}
	}
}

func (b *Core) acknowledged(s *session, ack packet.Ack) {
	i := s.findInflight(ack.ID)
	if ack.Type == packet.PUBREC && !ack.Code.Failed() {
		if i >= 0 {
			s.inflight[i].pubrelSent = true
		}
		b.send(s.conn, &packet.Ack{Type: packet.PUBREL, ID: ack.ID})
	} else if i >= 0 {
		s.inflight = slices.Delete(s.inflight, i, i+1)
		b.flush(s)
	}
}
