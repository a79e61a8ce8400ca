package link

import (
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// publishes reports whether messages may go to the broker. One that the broker
// may have hung up on waits for a ping's answer, so that a second hang-up is proof.
func (c *connection) publishes() bool {
	return c.state == Up && (c.pinged() || !c.suspectFirst() && len(c.link.suspectTopics) == 0)
}

func (c *connection) suspectFirst() bool {
	inFlight := c.link.session.ToBroker().InFlight()
	return len(inFlight) > 0 && inFlight[0].Suspect
}

func (c *connection) sender() queue.Sender {
	session := c.link.session
	s := queue.Sender{Queue: session.ToBroker(), Conn: &c.Conn, Receiver: c, Window: c.Window, Barrier: c.requestBarrier()}
	if session.Situation().Stopping || c.caughtUp && c.link.retirement == draining {
		s.Window, s.Barrier = 0, 0
	} else if c.suspectFirst() {
		// One message at a time shows which of them the broker hangs up on.
		s.Window, s.Barrier = 1, 0
	}
	return s
}

// Ready implements queue.Receiver.
func (c *connection) Ready(_ *queue.Message, qos packet.QoS) bool {
	window := c.link.settings.Window
	if c.recent.onTrial || c.link.echoes.Full() {
		return false
	}
	if qos == 0 {
		return !c.holdsFor(c.link.check) && c.pings.Answered >= c.survivalPing
	}
	return window == nil || window.Take(c.replaying)
}

// holdsFor reports whether an absent device's last QoS 0 messages wait for the link that follows k's
// trial, as nothing would repeat them. Another identity's link could not carry them. Only one refused
// trial on a connection holds them up, so that wrong passwords cannot go on doing that.
func (c *connection) holdsFor(k *loginCheck) bool {
	return k != nil && k.evicts && c.survivalPing == 0 && k.candidate.IsOwner() && !c.link.session.Situation().DeviceConnected
}

// Accepts implements queue.Receiver.
func (c *connection) Accepts(m *queue.Message, p packet.Publish) bool {
	session := c.link.session
	if !c.Takes(&p) {
		session.DeadLetter(m, notice.BrokerLimit, packet.Success)
		return false
	}
	return session.MayPublish(m) && (p.QoS > 0 || c.maySendQoS0(p.Topic))
}

// Sending implements queue.Receiver.
func (c *connection) Sending(p packet.Publish) packet.Publish {
	if c.Version != packet.V5 && !p.Dup {
		c.link.out.Counts().DropProperties(p.Properties)
	}
	c.awaitEcho(&p)
	return p
}

func (c *connection) afterSending() {
	c.proveHarmless()
	c.replaying = c.replaying && c.link.session.ToBroker().Len() > c.link.session.ToBroker().Unanswered()
}

// PacketID implements queue.Receiver.
//
// A broker that restarts from a stale snapshot revives QoS 2 exchanges that were
// long finished, and they take up its window for good. If it clears one whose id
// comes with a new message, keeping to a window's worth of ids gets rid of them.
func (c *connection) PacketID(f *queue.InFlight, qos packet.QoS) packet.ID {
	var taken packet.ID
	if c.exchange != nil {
		taken = c.exchange.id
	}
	toBroker := c.link.session.ToBroker()
	if qos == 2 && c.link.settings.Broker.ReuseQoS2IDs {
		return toBroker.LowestID(taken, f.FormerID())
	}
	return toBroker.NextID(taken)
}

func (c *connection) acknowledged(ack *packet.Ack) {
	l := c.link
	f := c.sender().Acknowledged(ack)
	if f == nil {
		return
	}
	if ack.Code.Failed() && ack.Type != packet.PUBCOMP {
		if f.Message() == nil {
			return // an answer to an earlier connection's PUBLISH, which is about to be repeated
		}
		c.awaitNoEcho(f.Message())
		if ack.Code == packet.QuotaExceeded {
			c.postpone(f)
			return
		}
		l.session.DeadLetter(f.Message(), notice.BrokerRefused, ack.Code)
	}
	l.backoff.deadLetters = 0
	l.session.ToBroker().Finish(f)
}

// postpone keeps a message that the broker has no room for just now. The next
// connection publishes it first and alone, under a new id (MQTT-4.4.0-2).
func (c *connection) postpone(f *queue.InFlight) {
	l := c.link
	l.session.ToBroker().Renew(f)
	f.Suspect = true
	l.backoff.AfterLoss(l.clock.Now(), c.since)
	c.strike(f, notice.BrokerRefused, packet.QuotaExceeded, maxOverQuota)
	l.Close("the broker is over a quota", nil)
}
