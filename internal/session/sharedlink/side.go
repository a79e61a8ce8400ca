package sharedlink

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// The side connection is closed after idleFor without work.
	idleFor = 5 * time.Second
	// While login checks wait for its place, it begins new work for only turnLength.
	turnLength = 100 * time.Millisecond
	// It then stays until it has been quiet for lateReplay, as some brokers send retained messages behind the UNSUBACK.
	lateReplay = 100 * time.Millisecond
)

// side is the connection for what may make the broker hang up, or corrupt a stream. It does one kind
// of work at a time, so that a failure shows the cause.
type side struct {
	lane
	// turns are the suspects that have something to publish.
	turns []*sender
	trial *trial
	// fetchesNext says that retained messages go ahead of the next trial.
	fetchesNext bool
	// yields says that login checks are waiting.
	yields   bool
	lastWork time.Time
	// lossesAtDial were the receiver's.
	lossesAtDial uint32
	// verdict is on the last connection's end. It holds if the broker turns out to have stayed up.
	verdict func()
}

// trial is one suspect's messages, and the ping behind them.
type trial struct {
	sender *sender
	items  []*item
	ping   uint32
}

func (s *side) init(h *Hub) { s.conn.init(h, Aside, &h.prompt) }

// YieldSide says whether login checks are waiting for the side connection's place.
func (h *Hub) YieldSide(yields bool) { h.side.yields = yields }

// nextTrial returns when a suspect may publish, and its place in turns.
func (s *side) nextTrial() (at time.Time, place int) {
	h := s.hub
	if !h.publisher.mayPublish() {
		return at, 0
	}
	for i, sender := range s.turns {
		suspect := h.publisher.suspects.byID[sender.clientID]
		switch {
		case sender.inFlight > 0 || sender.confirmedBy > 0: // its last messages on the other connection go first
		case suspect == nil || !suspect.notBefore.After(h.clock.Now()):
			return h.clock.Now(), i
		default:
			at = clock.Earliest(at, suspect.notBefore)
		}
	}
	return at, 0
}

func (s *side) nextWork() time.Time {
	h := s.hub
	if h.phase != serving && h.phase != stopping || !h.receiver.isOpen() && !h.storeFull {
		return time.Time{}
	}
	if s.verdict != nil || h.retained.hasQuestions() {
		return h.clock.Now()
	}
	at, _ := s.nextTrial()
	return at
}

func (s *side) busy() bool { return s.trial != nil || s.hub.retained.fetching() }

func (s *side) advance() {
	h := s.hub
	switch {
	case !s.isOpen():
		if h.clock.Due(s.nextWork()) && h.clock.Due(s.dialDeadline()) {
			s.dial(true)
		}
	case h.clock.Due(h.retained.answerDeadline()):
		s.end(outbox.Close{Why: "the broker did not answer a SUBSCRIBE in time"})
		s.lost(true)
	case !s.answers():
		s.lost(true)
	default:
		s.work()
	}
}

func (s *side) work() {
	h := s.hub
	if t := s.trial; t != nil && s.pings.Answered >= t.ping && len(s.inFlight) == 0 {
		s.endTrial()
	}
	if s.trial == nil && (!s.yields || !h.clock.Due(s.since.Add(turnLength))) {
		at, place := s.nextTrial()
		switch tries := h.clock.Due(at); {
		case h.retained.hasQuestions() && (!tries || s.fetchesNext):
			h.retained.fetch()
			s.fetchesNext = false
		case tries && !s.busy():
			s.beginTrials(place)
		}
	}
	switch {
	case s.busy():
		s.lastWork = h.clock.Now()
	case h.clock.Due(s.leaveDeadline()):
		s.disconnect("it has nothing to do")
		s.backoff.Reset()
	}
}

// beginTrials goes through the suspects from place on, until one has sent something.
func (s *side) beginTrials(place int) {
	for at := s.hub.clock.Now(); s.hub.clock.Due(at) && s.beginTrial(place); {
		at, place = s.nextTrial()
	}
}

// beginTrial reports whether the next suspect is to be tried, as this one has sent nothing.
func (s *side) beginTrial(place int) bool {
	h, sender := s.hub, s.turns[place]
	p, t := &h.publisher, &trial{sender: sender}
	suspect := p.suspects.byID[sender.clientID]
	sender.aside = sender.toClear > 0 || p.suspects.holds(sender.clientID)
	result, last := gone, (*item)(nil)
	// After a proof, one message at a time shows which of them the broker hangs up on.
	for sender.aside && result == gone && len(sender.waiting) > 0 && (len(t.items) == 0 || (suspect == nil || suspect.proofs == 0) && len(t.items) < maxTrial) {
		if first := sender.waiting[0]; first.key == 0 && suspect != nil && suspect.bars(first.message.Topic, h.clock.Now()) {
			sender.pop()
			p.tell(first, Mail{kind: noted, cause: notice.HangsUpOnQoS0, filter: first.message.Topic})
			p.forget(first)
		} else if result, last = s.sendFirst(sender); result == gone && last != nil {
			t.items = append(t.items, last)
		}
	}
	if len(t.items) == 0 && result == noRoom {
		return false
	}
	s.turns = slices.Delete(s.turns, place, place+1)
	switch {
	case len(t.items) > 0:
		t.ping, s.trial, s.fetchesNext = s.ping(), t, true
		return false
	case result == blocked:
		p.block(sender, last.echo)
	default:
		sender.inLine = false
		p.line(sender)
	}
	return true
}

// maxTrial is how many messages of one suspect go out before the next has its turn.
const maxTrial = 256

func (s *side) endTrial() {
	sender := s.trial.sender
	s.trial, sender.inLine = nil, false
	s.hub.publisher.line(sender)
}

func (s *side) deadline() time.Time {
	h := s.hub
	if !s.isOpen() {
		work, dial := s.nextWork(), s.dialDeadline()
		if work.IsZero() || dial.IsZero() {
			return time.Time{}
		}
		return s.backoff.Next(work)
	}
	next := clock.Earliest(s.pingDeadline(), s.ackDeadline(), h.retained.answerDeadline())
	if s.busy() {
		return next
	}
	// One that is due already waits for room, which is an event.
	if at, _ := s.nextTrial(); at.After(h.clock.Now()) {
		next = clock.Earliest(next, at)
	}
	return clock.Earliest(next, s.leaveDeadline())
}

func (s *side) leaveDeadline() time.Time {
	switch {
	case !s.yields:
		return s.lastWork.Add(idleFor)
	case s.heard.After(s.lastWork):
		return clock.Earliest(s.heard.Add(lateReplay), s.lastWork.Add(linger))
	}
	return s.lastWork.Add(lateReplay)
}

func (s *side) opened(*packet.Connack) {
	h, verdict := s.hub, s.verdict
	if s.verdict, s.lastWork = nil, h.clock.Now(); verdict != nil && s.lossesAtDial == h.receiver.losses {
		verdict()
	}
	s.lossesAtDial = h.receiver.losses
}

func (s *side) dialFailed(protocol.Answer) { s.verdict = nil }

func (s *side) receive(f *validate.Frame) error {
	r := &s.hub.retained
	switch f.Header.Type {
	case packet.PUBLISH:
		s.Acknowledge(f.Publish.QoS, f.Publish.ID, packet.Success)
		if f.Publish.Topic = f.Topic; f.Publish.Retain {
			r.replayed(&f.Publish)
		}
	case packet.PUBREL:
		s.SendAck(packet.PUBCOMP, f.Ack.ID, packet.Success)
	case packet.PUBACK, packet.PUBREC, packet.PUBCOMP:
		s.acknowledged(&f.Ack)
	case packet.SUBACK:
		r.answered(f.Suback.ID, f.Suback.Codes)
	case packet.UNSUBACK:
		r.answered(f.Unsuback.ID, nil)
	case packet.PINGRESP:
	default:
		return unexpected(f)
	}
	return nil
}

func (s *side) lost(bool) {
	t := s.trial
	switch batch := s.takeWorkBack(); {
	case t != nil:
		s.verdict = func() { s.convict(t) }
	case batch != nil:
		s.verdict = func() { s.hub.retained.blame(batch) }
	default:
		return
	}
	s.backoff.RetrySoon(s.hub.clock.Now())
}

func (s *side) takeWorkBack() (first *batch) {
	if s.takeBack(); s.trial != nil {
		for _, it := range s.trial.items {
			s.hub.echoes.doubt(it.echo)
		}
		s.trial.sender.toClear = max(s.trial.sender.toClear, min(len(s.trial.items), len(s.trial.sender.waiting)))
		s.endTrial()
	}
	return s.hub.retained.takeBack()
}

func (s *side) convict(t *trial) {
	h, it := s.hub, t.items[0]
	p := &h.publisher
	suspect := p.suspects.convict(t.sender)
	if suspect.proofs == 1 {
		p.tell(it, Mail{kind: noted, cause: notice.Guilty})
	}
	switch it.strikes++; {
	case len(t.items) > 1:
		it.strikes--
	case it.qos == 0:
		suspect.bar(it.message.Topic, h.clock.Now())
		p.tell(it, Mail{kind: noted, cause: notice.HangsUpOnQoS0, filter: it.message.Topic})
	case it.strikes >= maxStrikes && len(t.sender.waiting) > 0 && t.sender.waiting[0] == it:
		t.sender.pop()
		p.fail(it, notice.BrokerHungUp, packet.Success)
	}
}

func (s *side) disconnect(why string) {
	if s.sayGoodbye(why) {
		s.takeWorkBack()
	}
}
