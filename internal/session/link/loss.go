package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A broker that ends a connection seldom says why. This file works out whether a message, a filter
// or another client with the same id was the cause, so that none of them keeps the link down for ever.

const (
	// A link pauses once it was evicted maxEvictions times in a row, each within evictionSpan.
	maxEvictions = 6
	evictionSpan = time.Minute

	// A message is a dead letter after maxStrikes failures. The link pauses after so many such
	// in a row that the broker, and not the messages, must be at fault.
	maxStrikes      = 3
	maxOverQuota    = 3
	maxHungUpOn     = 100
	deadLetterPause = 5 * time.Minute
)

// loss says what may have ended a connection.
type loss struct{ maybeOurPackets, maybeEvicted bool }

func (c *connection) disconnected(code packet.Code) {
	c.Close(c.link.out, outbox.Close{Why: "it sent DISCONNECT " + code.String(), ByPeer: true})
	switch code {
	case packet.SessionTakenOver:
		c.lost(loss{maybeEvicted: true})
	case packet.ServerShuttingDown:
		c.link.absence.outage = true
		c.lost(loss{})
	case packet.ServerBusy, packet.KeepAliveTimeout, packet.MaximumConnectTime, packet.AdministrativeAction:
		c.lost(loss{})
	default:
		c.lost(loss{maybeOurPackets: true})
	}
}

// hungUp takes a close without a reason.
func (c *connection) hungUp() {
	idle := c.link.session.ToBroker().OldestSent().IsZero() && c.exchange == nil
	c.lost(loss{maybeOurPackets: true, maybeEvicted: idle})
}

func (c *connection) lost(cause loss) {
	l := c.link
	now := l.clock.Now()
	l.backoff.AfterLoss(now, c.since)
	if l.check != nil {
		l.check.linkLost()
	}
	// A candidate's CONNECT under the real client id evicts the link by design.
	if l.session.Candidate() == nil && !now.Before(c.contestedUntil) {
		l.absence.closedByBroker = true
		l.absence.whileSending = c.unconfirmedQoS0() || c.exchange != nil || l.session.ToBroker().Unanswered() > 0
		if cause.maybeOurPackets {
			c.blameQoS0()
			c.blameMessages()
			c.blameExchange()
			c.blameRequest()
		}
		c.countEviction(cause.maybeEvicted && now.Sub(c.since) < evictionSpan)
	}
	l.forgetConnection()
}

func (c *connection) countEviction(evicted bool) {
	l := c.link
	if !evicted || l.session.Situation().DeviceConnected {
		l.backoff.evictions = 0
		return
	}
	if l.backoff.evictions++; l.backoff.evictions >= maxEvictions {
		l.record.Edit().Evicted = true
		l.out.Note(notice.LinkEvicted)
	}
}

// blameMessages counts a hang-up against a message only if the broker had
// answered a ping and that message alone was in flight.
func (c *connection) blameMessages() {
	var sent []*queue.InFlight
	for _, f := range c.link.session.ToBroker().InFlight() {
		if f.Sent() {
			f.Suspect = true
			sent = append(sent, f)
		}
	}
	if len(sent) == 1 && c.pinged() && c.exchange == nil && sent[0].Message() != nil {
		c.link.backoff.RetrySoon(c.link.clock.Now())
		c.strike(sent[0], notice.BrokerHungUp, packet.Success, maxHungUpOn)
	}
}

// strike counts a failure against a message, which the last one makes a dead letter.
func (c *connection) strike(f *queue.InFlight, cause *notice.Cause, code packet.Code, maxInARow int) {
	if f.Strikes++; f.Strikes < maxStrikes {
		return
	}
	l := c.link
	l.session.DeadLetter(f.Message(), cause, code)
	l.session.ToBroker().Finish(f)
	c.explained()
	b := &l.backoff
	if b.deadLetters++; b.deadLetters >= maxInARow {
		b.deadLetters, b.pausedUntil = 0, l.clock.In(deadLetterPause)
		l.out.Note(notice.LinkDeadLetters)
	}
}

// explained says that one of the link's own packets has ended the connection.
func (c *connection) explained() {
	c.link.absence.closedByBroker = false
	c.link.backoff.RetrySoon(c.link.clock.Now())
}

// blameRequest counts a hang-up against the device's filters that were under way. One that the
// broker hangs up on twice fails in the SUBACK.
func (c *connection) blameRequest() {
	l, filters := c.link, c.beingRequested()
	alone := len(filters) == 1 && c.pinged()
	for _, f := range filters {
		if l.suspectFilters.blame(checksum(f.Filter), alone, l.clock.Now()) {
			c.explained()
		}
	}
}

// blameExchange counts a hang-up, or silence, against the stored filters that were under way.
func (c *connection) blameExchange() {
	if c.exchange == nil || !c.pinged() {
		return
	}
	stored := c.exchange.stored
	for _, sub := range stored {
		if sub.AtBroker.Strikes > 0 {
			c.explained()
		}
		if sub.AtBroker.Strikes++; sub.Leaving && len(stored) == 1 && sub.AtBroker.Strikes > maxStrikes {
			c.link.out.NoteTopic(notice.UnsubscribeAbandoned, sub.Filter)
			c.link.session.Subscriptions().Remove(sub)
		}
	}
}
