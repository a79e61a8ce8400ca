package sharedlink

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// receiver is the connection on which the broker sends all messages of the shared topics. Its session
// is persistent, so that a broker which queues covers mqttwall's downtime.
type receiver struct {
	conn
	topics   topics
	receipts queue.Receipts
	// receiptsUntil is when the broker has had time to repeat the QoS 2 messages that lack a PUBREL.
	receiptsUntil time.Time
	// up says that this connection has asked for all topics once.
	up, sessionPresent bool
	// received counts the messages at QoS 1 and 2, and losses the connections that broke.
	received uint64
	losses   uint32
	lastConn outbox.ConnID
	// missedBroker says that the broker was away since the last of outages.
	missedBroker bool
	outages      uint32
	stopCatchUp  link.CatchUp
}

func (r *receiver) init(h *Hub) {
	r.conn.init(h, Receiving, &h.durable)
	r.topics.receiver, r.receipts = r, queue.NewReceipts(row.LinkReceipt, &h.durable)
}

func (r *receiver) wanted() bool {
	h := r.hub
	return h.phase == serving && !h.storeFull && len(h.topics()) > 0 || h.phase == retiring
}

func (r *receiver) advance() {
	h := r.hub
	switch {
	case h.phase == retiring && h.settings.NoUpstream:
		r.retired() // the broker is out of reach for good
	case r.isOpen() && h.storeFull:
		h.prompt.Note(notice.LinkStoreFull)
		r.disconnect("the store is full")
	case r.isOpen() && !r.alive():
		r.lost(true)
	case r.isOpen() && h.clock.Due(r.topics.answerDeadline()):
		r.end(outbox.Close{Why: "the broker did not answer a SUBSCRIBE in time"})
		r.lost(false)
	case r.isOpen():
		if h.clock.Due(r.receiptsUntil) {
			r.receiptsUntil = time.Time{}
			r.receipts.ForgetEarlier()
		}
		if r.topics.advance() && !r.up {
			r.cameUp()
		}
	case r.wanted() && h.clock.Due(r.dialDeadline()):
		r.clientID = h.record.Get().ClientID
		r.dial(h.phase == retiring)
	}
}

func (r *receiver) deadline() time.Time {
	switch {
	case r.isOpen():
		return clock.Earliest(r.pingDeadline(), r.topics.deadline(), r.receiptsUntil)
	case r.wanted():
		return r.dialDeadline()
	}
	return time.Time{}
}

func (r *receiver) opened(connack *packet.Connack) {
	h := r.hub
	if h.phase == retiring {
		r.sayGoodbye("no session has a use for it")
		r.retired()
		return
	}
	r.lastConn = r.ID
	h.rememberBroker(connack)
	if !h.record.Get().OutageSince.IsZero() {
		h.record.Edit().OutageSince, r.missedBroker = time.Time{}, true
	}
	// 3.1 has no Session Present, so there only the digest decides.
	if r.sessionPresent = connack.SessionPresent; r.sessionPresent || r.Version == packet.V31 {
		if r.receipts.Reconnected(); r.receipts.Len() > 0 {
			r.receiptsUntil = h.clock.In(h.settings.Broker.AckTimeout)
		}
	} else {
		r.receipts.Clear()
	}
	r.topics.reconnected()
}

func (r *receiver) retired() {
	h := r.hub
	r.receipts.Clear()
	h.record.Edit().Retired, h.phase = h.clock.Now(), retired
	h.prompt.Note(notice.SharedRetired)
}

func (r *receiver) cameUp() {
	h := r.hub
	if r.missedBroker && (!h.settings.Broker.KeepsState || !r.sessionPresent) {
		r.outages++
	}
	r.up, r.missedBroker = true, false
	h.publisher.backoff.Skip()
	h.side.backoff.Skip()
	h.recent.reconnected(r.sessionPresent)
	h.backlog.reconnected(r.sessionPresent || r.Version == packet.V31)
	if h.router.members > 0 {
		h.retained.refresh(h.topics()...)
	}
}

func (r *receiver) dialFailed(answer protocol.Answer) {
	h := r.hub
	if answer != protocol.NotAsked && h.record.Get().OutageSince.IsZero() {
		h.record.Edit().OutageSince = h.clock.Now()
	}
	h.publisher.dropQoS0()
}

// lost takes a hang-up for a restart of the broker, as the receiver has sent nothing that could cause one.
func (r *receiver) lost(hungUp bool) {
	r.missedBroker = r.missedBroker || hungUp && r.up && r.topics.exchange == nil
	r.losses++
	r.topics.blameExchange()
	r.wentDown()
}

func (r *receiver) disconnect(why string) {
	if r.sayGoodbye(why) {
		r.wentDown()
	}
}

func (r *receiver) wentDown() {
	r.up, r.topics.exchange, r.stopCatchUp = false, nil, link.CatchUp{}
	r.hub.echoes.doubtAll()
}

func (r *receiver) receive(f *validate.Frame) error {
	switch f.Header.Type {
	case packet.PUBLISH:
		f.Publish.Topic = f.Topic
		r.published(&f.Publish)
	case packet.PUBREL:
		r.receipts.Pubrel(&r.Conn, f.Ack.ID)
	case packet.SUBACK:
		r.topics.answered(f.Suback.ID, f.Suback.Codes)
	case packet.UNSUBACK:
		r.topics.answered(f.Unsuback.ID, nil)
	case packet.PINGRESP:
	default:
		return unexpected(f)
	}
	return nil
}

// keepsRetain reports whether the broker sends live messages with their RETAIN flag, and no others.
func (r *receiver) keepsRetain() bool {
	return r.hub.provides(r.Version, upstream.RetainAsPublished|upstream.RetainHandling)
}

// published routes a QoS 2 message at once, since some brokers never send its PUBREL.
func (r *receiver) published(p *packet.Publish) {
	r.Acknowledge(p.QoS, p.ID, packet.Success)
	r.received += uint64(min(p.QoS, 1))
	r.hub.router.weight += mailWeight
	// A replay is left to the side connection, which knows when it has had all.
	if p.Retain && (!r.keepsRetain() || !r.sessionPresent && r.topics.beingAsked(p.Topic)) {
		// Some brokers leave the flag on a message that they have queued, and it may follow repeats of older ones.
		if r.sessionPresent && p.QoS > 0 {
			r.hub.retained.passOnIfChanged(p)
		}
		return
	}
	if p.QoS == 2 {
		digest := queue.Digest(p.Topic, p.Payload)
		if r.receipts.Repeats(p.ID, digest) {
			return
		}
		r.receipts.Add(p.ID, digest)
	}
	r.topics.heardOn(p.Topic)
	r.hub.router.live(p)
}

// caughtUp reports whether all has come that the broker had queued when u was first asked.
func (r *receiver) caughtUp(u *link.CatchUp) bool {
	return !r.up || u.Done(r.hub.clock.Now(), link.Progress{
		PingsAnswered: r.pings.Answered, Received: r.received, Unreleased: uint64(r.receipts.Len()), Window: r.hub.settings.Broker.DeliveryWindow,
	}, r.ping)
}

func (r *receiver) caughtUpForStop() bool { return r.caughtUp(&r.stopCatchUp) }

// Unstored says that the store had no room for a Delivery, so that the broker's repeats must count as
// new. It returns the connection that the driver is to close ahead of the acknowledgements.
func (h *Hub) Unstored() outbox.ConnID {
	h.receiver.receipts.Clear()
	h.prompt.Note(notice.NotStored)
	return h.receiver.lastConn
}
