package sharedlink

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/echo"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// confirmEvery is how often a ping follows QoS 0 messages, which have no acknowledgement of their own.
const confirmEvery = 20 * time.Millisecond

// maxLeftBehind bounds what ended sessions of one client id can leave waiting.
const maxLeftBehind = 16 * maxUncredited

// publisher is the connection that carries the sessions' messages. Each client id keeps its order,
// and they take turns, one message each.
type publisher struct {
	lane
	// senders are by client id, so that one session's last messages go ahead of the next one's first.
	senders map[string]*sender
	turns   []*sender
	blocked map[echo.Digest][]*sender
	// unconfirmed have sent QoS 0 messages that the broker is not yet known to have taken.
	unconfirmed []*sender
	// items and bytes count all that wait or are in flight.
	items, bytes int
	suspects     suspects
}

// sender is what one client id has to publish.
type sender struct {
	clientID string
	waiting  []*item
	inFlight int
	bytes    int
	// inLine says that it is in the turns of a connection, or blocked.
	inLine bool
	// confirmedBy is the ping that shows that the broker has taken its QoS 0 messages, or 0.
	confirmedBy uint32
	// aside says that its messages go out on the side connection, and toClear how many must before it returns.
	aside   bool
	toClear int
}

func (s *sender) pop() { s.waiting[0], s.waiting, s.toClear = nil, s.waiting[1:], max(0, s.toClear-1) }

func (p *publisher) init(h *Hub) {
	p.conn.init(h, Publishing, &h.prompt)
	p.senders, p.blocked = map[string]*sender{}, map[echo.Digest][]*sender{}
	p.suspects = suspects{hub: h, byID: map[string]*suspect{}}
}

// mayPublish waits for the receiver, since a broker without a queue would lose what one session sends to another.
func (p *publisher) mayPublish() bool {
	h := p.hub
	return (h.phase == serving || h.phase == stopping) && (h.receiver.up || h.storeFull)
}

// needed is false for a link that only collects for sessions on their way to other links, which may need its place at the broker.
func (p *publisher) needed() bool {
	return len(p.hub.settings.Topics) > 0 || p.items > 0 || len(p.unconfirmed) > 0
}

func (p *publisher) wanted() bool { return p.mayPublish() && p.needed() }

func (p *publisher) publishes() bool { return p.isOpen() && p.mayPublish() }

// flushed reports whether waiting would get nothing more out.
func (p *publisher) flushed() bool { return p.items == 0 && len(p.unconfirmed) == 0 || !p.publishes() }

func (p *publisher) take(it *item) {
	s := p.senders[it.clientID]
	if s == nil {
		s = &sender{clientID: it.clientID, aside: p.suspects.holds(it.clientID)}
		p.senders[it.clientID] = s
	}
	it.sender, s.bytes = s, s.bytes+it.size()
	p.items, p.bytes = p.items+1, p.bytes+it.size()
	// Each session of a client id has credit of its own, and its QoS 0 messages outlast it.
	if it.key == 0 && s.bytes > maxLeftBehind && len(s.waiting) > 0 && s.waiting[0].from.hasLeft() {
		p.hub.prompt.NoteTopic(notice.ParkedQoS0, it.message.Topic)
		p.forget(it)
		return
	}
	s.waiting = append(s.waiting, it)
	p.line(s)
}

// putBack has a message sent again, ahead of its sender's others.
func (p *publisher) putBack(it *item) {
	it.echo, it.sender.waiting = nil, slices.Insert(it.sender.waiting, 0, it)
	p.line(it.sender)
}

// line puts a sender where it belongs, or forgets it if it has nothing left.
func (p *publisher) line(s *sender) {
	switch {
	case s.inLine:
	case len(s.waiting) == 0:
		if s.inFlight == 0 && s.confirmedBy == 0 && p.senders[s.clientID] == s {
			delete(p.senders, s.clientID)
		}
	case s.aside:
		s.inLine, p.hub.side.turns = true, append(p.hub.side.turns, s)
	default:
		s.inLine, p.turns = true, append(p.turns, s)
	}
}

func (p *publisher) block(s *sender, on *awaited) {
	s.inLine, p.blocked[on.digest] = true, append(p.blocked[on.digest], s)
}

func (p *publisher) unblock(digest echo.Digest) {
	senders := p.blocked[digest]
	delete(p.blocked, digest)
	for _, s := range senders {
		s.inLine = false
		p.line(s)
	}
}

// finish is for a message that the broker has taken.
func (p *publisher) finish(it *item) {
	if it.key > 0 {
		p.tell(it, Mail{kind: published, number: it.key})
	}
	p.forget(it)
}

// fail is for a message that the broker will not take.
func (p *publisher) fail(it *item, cause *notice.Cause, code packet.Code) {
	p.tell(it, Mail{kind: failed, number: it.key, message: &message{Body: queue.Body{Message: it.message}}, cause: cause, code: code})
	p.forget(it)
}

func (p *publisher) tell(it *item, mail Mail) {
	if !it.from.hasLeft() {
		p.hub.router.post(it.from, mail)
	}
}

func (p *publisher) forget(it *item) {
	if it.credit > 0 {
		p.tell(it, Mail{kind: credit, number: it.credit})
	}
	p.items, p.bytes, it.sender.bytes = p.items-1, p.bytes-it.size(), it.sender.bytes-it.size()
	p.line(it.sender)
}

// refusedByBroker tries a message again later if the broker only had no room for it.
func (p *publisher) refusedByBroker(it *item, code packet.Code) {
	if it.strikes++; code != packet.QuotaExceeded || it.strikes >= maxStrikes {
		p.fail(it, notice.BrokerRefused, code)
		return
	}
	p.suspects.convict(it.sender)
	p.putBack(it)
}

// remove takes out the waiting messages of a sender for which gone holds.
func (p *publisher) remove(s *sender, gone func(*item) bool) {
	var removed []*item
	s.waiting = slices.DeleteFunc(s.waiting, func(it *item) bool {
		if gone(it) {
			removed = append(removed, it)
			return true
		}
		return false
	})
	for _, it := range removed {
		p.forget(it)
	}
}

func (p *publisher) recall(clientID string, m *Member) {
	if s := p.senders[clientID]; s != nil {
		p.remove(s, func(it *item) bool { return it.from == m && it.key > 0 })
	}
}

// dropQoS0 follows a dial that has failed. A retained message is state, and waits for the broker.
func (p *publisher) dropQoS0() {
	for _, clientID := range slices.Sorted(maps.Keys(p.senders)) {
		p.remove(p.senders[clientID], func(it *item) bool {
			traffic := it.key == 0 && !it.message.Retain
			if traffic {
				p.hub.prompt.NoteTopic(notice.BrokerAway, it.message.Topic)
			}
			return traffic || it.key > 0 && it.from.hasLeft()
		})
	}
}

func (p *publisher) advance() {
	switch h := p.hub; {
	case p.isOpen() && !p.answers():
		p.lost(true)
	case p.isOpen() && !p.needed():
		p.disconnect("no session publishes on it any more")
	case p.publishes():
		p.sendInTurns()
		if h.clock.Due(p.confirmDeadline()) {
			p.ping()
		}
	case p.wanted() && h.clock.Due(p.dialDeadline()):
		p.dial(true)
	}
}

func (p *publisher) sendInTurns() {
	for len(p.turns) > 0 {
		s := p.turns[0]
		result, it := gone, (*item)(nil)
		if len(s.waiting) > 0 && !s.aside {
			if result, it = p.sendFirst(s); result == noRoom {
				return
			}
		}
		p.turns[0], p.turns = nil, p.turns[1:]
		if result == blocked {
			p.block(s, it.echo)
			continue
		}
		if it != nil && it.qos == 0 {
			if s.confirmedBy == 0 {
				p.unconfirmed = append(p.unconfirmed, s)
			}
			s.confirmedBy = p.pings.Sent + 1
		}
		s.inLine = false
		p.line(s)
	}
}

func (p *publisher) confirmDeadline() time.Time {
	if len(p.unconfirmed) == 0 || p.pings.Pending() {
		return time.Time{}
	}
	return p.pings.Last.Add(confirmEvery)
}

// confirm returns the senders whose QoS 0 messages are confirmed by the pings up to this one.
func (p *publisher) confirm(ping uint32) (confirmed []*sender) {
	p.unconfirmed = slices.DeleteFunc(p.unconfirmed, func(s *sender) bool {
		if s.confirmedBy > ping {
			return false
		}
		s.confirmedBy, confirmed = 0, append(confirmed, s)
		p.line(s)
		return true
	})
	return confirmed
}

func (p *publisher) deadline() time.Time {
	switch {
	case p.publishes():
		return clock.Earliest(p.pingDeadline(), p.ackDeadline(), p.confirmDeadline())
	case p.isOpen():
		return clock.Earliest(p.pingDeadline(), p.ackDeadline())
	case p.wanted():
		return p.dialDeadline()
	}
	return time.Time{}
}

func (p *publisher) opened(*packet.Connack) { p.suspects.judgeHangUp() }

func (p *publisher) dialFailed(protocol.Answer) {
	p.suspects.lastSenders = nil
	p.dropQoS0()
}

func (p *publisher) receive(f *validate.Frame) error {
	switch f.Header.Type {
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		p.acknowledged(&f.Ack)
	case packet.PINGRESP:
		p.confirm(p.pings.Answered)
	default:
		return unexpected(f)
	}
	return nil
}

func (p *publisher) lost(hungUp bool) {
	lastSenders := p.confirm(math.MaxUint32)
	// The broker may not have read their QoS 0 messages.
	if len(lastSenders) > 0 {
		p.hub.echoes.doubtQoS0()
	}
	for _, it := range p.takeBack() {
		lastSenders = append(lastSenders, it.sender)
	}
	if hungUp && len(lastSenders) > 0 {
		p.suspects.noteHangUp(lastSenders)
		p.backoff.RetrySoon(p.hub.clock.Now())
	}
}

func (p *publisher) disconnect(why string) {
	if p.sayGoodbye(why) {
		p.lost(false)
	}
}

// Unanswered counts the messages that the broker has yet to acknowledge.
func (h *Hub) Unanswered() int { return len(h.publisher.inFlight) + len(h.side.inFlight) }
