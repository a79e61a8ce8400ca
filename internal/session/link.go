package session

import (
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// LinkState is how far a session's link has come.
type LinkState uint8

const (
	// LinkOff wants no link: the session is paused, without credentials, or over.
	LinkOff LinkState = iota
	// LinkDown is being dialled, or waits for its next attempt.
	LinkDown
	// LinkRestoring is connected and subscribes again.
	LinkRestoring
	// LinkWaiting has its subscriptions, and publishes nothing until Proceed.
	LinkWaiting
	// LinkUp carries traffic both ways.
	LinkUp
)

// link is the session's connection to the broker.
type link struct {
	peer
	state     LinkState
	since     time.Time
	keepAlive time.Duration
	lastPing  time.Time
	pinging   bool // lastPing is unanswered
	pinged    bool // some ping was answered
	// first says that the session began with this link, and so has no one to wait for.
	first bool
	// deaf says that the link has missed messages or subscriptions for lack of room.
	deaf bool
	// receiptsUntil is when the broker has had time to repeat what it left unreleased.
	receiptsUntil time.Time
	// contestedUntil is until when a close may be the work of a refused candidate's CONNECT.
	contestedUntil time.Time
	exchange       *exchange
}

// LinkState returns the state of the link.
func (s *Session) LinkState() LinkState {
	switch {
	case s.link != nil:
		return s.link.state
	case s.wantsLink() && !s.retry.paused(s.now):
		return LinkDown
	}
	return LinkOff
}

// Proceed lets a waiting link publish. The driver calls it once the upstream's
// other links have their subscriptions back, so that they miss nothing.
func (s *Session) Proceed() {
	if s.link != nil && s.link.state == LinkWaiting {
		s.link.state = LinkUp
	}
}

func (s *Session) wantsLink() bool {
	if !s.exists || s.login == nil || s.record.Evicted || s.stopping() {
		return false
	}
	// What is owed to the broker goes out even now, as that makes room.
	return s.toBroker.count() > 0 || !s.storeFull && !s.ended()
}

// brokerAway reports whether there is no link, nor one on its way. After a clean
// start the device has its CONNACK a moment before the link is up.
func (s *Session) brokerAway() bool {
	return s.link == nil && (s.LinkState() == LinkOff || s.retry.backoff > 0 || !s.record.OutageSince.IsZero())
}

func (s *Session) linkPublishes() bool {
	l := s.link
	if l == nil || l.state != LinkUp {
		return false
	}
	flights := s.toBroker.flights
	return l.pinged || len(flights) == 0 || !flights[0].suspect
}

// openLink takes a connection that the broker has accepted as the link.
func (s *Session) openLink(conn ConnID, connack *packet.Connack, first bool) {
	limits := s.settings.Broker
	l := &link{
		peer: peer{
			conn: conn, version: s.login.Version, heard: s.now,
			window: tighter(maxWindow, limits.MaxInflight), maxPacket: limits.MaxPacketSize, maxQoS: limits.MaxQoS,
		},
		state: LinkRestoring, since: s.now, keepAlive: limits.LinkKeepAlive, first: first, deaf: s.storeFull,
	}
	l.limitBy(connack.Properties)
	if n, ok := connack.Properties.Uint(packet.ServerKeepAlive); ok && n > 0 {
		l.keepAlive = time.Duration(n) * time.Second // MQTT-3.2.2-21
	}
	s.link = l
	l.ping(s.now)
	s.subscriptions.reconnect()

	// 3.1 has no Session Present, so there only the digest decides.
	if connack.SessionPresent || l.version == packet.V31 {
		s.fromLink.age()
		if len(s.fromLink.byID) > 0 {
			l.receiptsUntil = s.now.Add(limits.AckTimeout)
		}
	} else {
		s.fromLink.clear(&s.outbox)
	}
	// The CONNACK that said 0 after a wipe may have been lost.
	kept := limits.KeepsState && connack.SessionPresent && !s.record.MaybeWiped
	if !limits.QoS2AtPublish && !kept {
		s.doubtReleases()
	}
	if s.record.MaybeWiped {
		s.record.MaybeWiped, s.outbox.recordChanged = false, true
	}
}

// doubtReleases is for a broker that has lost the session: it answers PUBCOMP for what it never delivered.
func (s *Session) doubtReleases() {
	for _, f := range s.toBroker.flights {
		if f.stage == released {
			f.stage = doubtful
			s.outbox.progressChanged = true
		}
	}
}

func (l *link) ping(now time.Time) {
	l.out = packet.AppendPingreq(l.out)
	l.lastPing, l.pinging = now, true
}

func (l *link) answered() {
	l.pinging, l.pinged = false, true
}

func (s *Session) advanceLink() {
	if s.link != nil {
		s.superviseLink()
	}
	if s.link != nil {
		s.advanceExchange()
	} else if s.due(s.redialDeadline()) {
		s.redial()
	}
}

func (s *Session) superviseLink() {
	l := s.link
	switch {
	case s.stopping():
	case s.storeFull && !s.wantsLink():
		s.note(causeLinkStoreFull)
		s.closeLink("the store is full", nil)
		return
	case !s.wantsLink():
		s.closeLink("the session has no more use for it", nil)
		return
	case l.deaf && !s.storeFull:
		s.closeLink("the store has room again, and the broker is to repeat what was missed", nil)
		return
	}
	if s.due(s.ackDeadline()) {
		s.ackTimedOut()
	} else if s.due(s.answerDeadline()) {
		s.blameExchange() // some brokers ignore a SUBSCRIBE with too many filters
		s.breakLink("the broker did not answer in time")
	}
	if s.link != nil && s.due(l.pingDeadline()) {
		l.ping(s.now)
	}
	if s.link != nil && s.due(l.receiptsUntil) {
		l.receiptsUntil = time.Time{}
		s.fromLink.releaseEarlier(&s.outbox)
	}
}

// ackTimedOut resends QoS 1 on 3.x. 5.0 forbids that (MQTT-4.4.0-1), and some
// brokers deliver a repeated QoS 2 twice, so otherwise the link starts afresh.
func (s *Session) ackTimedOut() {
	resendable := s.link.version != packet.V5 && !s.due(s.answerDeadline())
	for _, f := range s.toBroker.flights {
		resendable = resendable && f.qos == 1
	}
	if resendable {
		s.toBroker.sendAgain()
	} else {
		s.breakLink("the broker did not acknowledge a message in time")
	}
}

func (s *Session) ackDeadline() time.Time {
	return after(s.toBroker.oldestSent(), s.settings.Broker.AckTimeout)
}

// answerDeadline is when a ping or a request has gone unanswered for too long.
func (s *Session) answerDeadline() time.Time {
	l := s.link
	var asked time.Time
	if l.pinging {
		asked = l.lastPing
	}
	if l.exchange != nil {
		asked = earlier(asked, l.exchange.sentAt)
	}
	if !asked.IsZero() && l.heard.After(asked) {
		// The answer may be behind a long run of messages.
		return earlier(l.heard.Add(s.settings.Broker.AckTimeout), asked.Add(4*s.settings.Broker.AckTimeout))
	}
	return after(asked, s.settings.Broker.AckTimeout)
}

func (l *link) pingDeadline() time.Time {
	if l.pinging || l.keepAlive == 0 {
		return time.Time{}
	}
	return l.lastPing.Add(l.keepAlive)
}

func (s *Session) linkDeadline() time.Time {
	l := s.link
	if l == nil {
		return s.redialDeadline()
	}
	if !s.wantsLink() && !s.stopping() {
		return s.now // its last message has just gone out
	}
	next := earlier(earlier(s.ackDeadline(), s.answerDeadline()), earlier(l.pingDeadline(), l.receiptsUntil))
	return earlier(next, s.replay.settles)
}

// closeLink says goodbye, and leaves the broker's session as it is.
func (s *Session) closeLink(why string, props packet.Properties) {
	if s.link != nil {
		s.link.sendDisconnect(packet.Success, props)
		s.hangUp(&s.link.peer, why, false)
		s.forgetLink()
	}
}

// breakLink gives up on a link that does not work, to dial another.
func (s *Session) breakLink(why string) {
	s.hangUp(&s.link.peer, why, false)
	s.backOff(s.link)
	s.forgetLink()
}

func (s *Session) forgetLink() {
	s.link = nil
	s.replay.settles = time.Time{}
	s.toBroker.disconnect()
}
