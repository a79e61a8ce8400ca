package link

import (
	"errors"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// exchange is the one SUBSCRIBE or UNSUBSCRIBE that the broker has yet to answer.
type exchange struct {
	kind    packet.Type
	id      packet.ID
	sentAt  time.Time
	filters int
	// The filters are either these stored ones, or the first open ones of the device's request.
	stored  []*subscription.Subscription
	request *subscription.Request
	// Of a request's SUBSCRIBE: its number, and the raised QoS of each filter.
	number uint32
	raised []packet.QoS
	// busy says that messages have come meanwhile, so that the broker may have had a backlog.
	busy bool
}

// resubscribe has all subscriptions sent again, since Session Present cannot be trusted.
func (c *connection) resubscribe() {
	c.unsynced = c.link.session.Subscriptions().Sorted()
	for _, sub := range c.unsynced {
		sub.AtBroker = subscription.AtBroker{Strikes: sub.AtBroker.Strikes}
	}
	c.raiseStored(c.overlaps(nil))
}

// subscribe tells the broker first what the session has, and then what the device asks for.
func (c *connection) subscribe() {
	l := c.link
	for c.exchange == nil && !c.outOfRoom && !l.session.Situation().Stopping && (c.sendStored() || c.sendRequested()) {
		l.ServeRequests()
	}
	if c.state == Restoring && (c.outOfRoom || len(c.unsynced) == 0 && (c.exchange == nil || c.exchange.request != nil)) {
		c.state = Waiting
		if c.first {
			c.state = Up
		}
	}
	if l.clock.Due(l.retained.settles) {
		c.settleRetained()
	}
}

func (c *connection) partLimits() protocol.PartLimits {
	return protocol.PartLimits{MaxFilters: c.link.settings.Broker.MaxFilters, MaxPacketSize: c.MaxPacketSize}
}

// sendStored deals with the next stored filters, and reports whether there were any.
func (c *connection) sendStored() bool {
	subs := c.link.session.Subscriptions()
	c.unsynced = slices.DeleteFunc(c.unsynced, func(sub *subscription.Subscription) bool { return !subs.Has(sub) })
	if len(c.unsynced) == 0 {
		c.unsynced = nil
		return false
	}
	first, part := c.unsynced[0], storedPart(c.unsynced, c.partLimits())
	stored := slices.Clone(c.unsynced[:len(part.Filters)])
	c.unsynced = c.unsynced[len(stored):]
	switch {
	case len(stored) == 0:
		c.link.out.NoteTopic(notice.FilterRefused, first.Filter)
		subs.Remove(first)
	case first.AtBroker.Strikes > maxStrikes:
		// This connection does without it, and the next tries it again.
		first.AtBroker.Strikes = maxStrikes
		c.link.out.NoteTopic(notice.FilterRefused, first.Filter)
	default:
		c.expectUnaskedRetained(stored)
		c.sendPart(&part, &exchange{stored: stored})
	}
	return true
}

// expectUnaskedRetained is for filters that are sent again only to be raised.
func (c *connection) expectUnaskedRetained(stored []*subscription.Subscription) {
	c.link.subscribes++
	for _, sub := range stored {
		if !sub.AtBroker.EffectiveFrom.IsZero() && c.dialect.lacks.Has(upstream.RetainHandling) {
			sub.AtBroker.UnaskedIn = c.link.subscribes
		}
	}
}

// storedPart returns as many of subs as can share a packet. One with strikes travels alone.
func storedPart(subs []*subscription.Subscription, limits protocol.PartLimits) protocol.Part {
	first := subs[0]
	part := protocol.Part{Kind: packet.SUBSCRIBE, Properties: first.Properties}
	if first.Leaving {
		part.Kind = packet.UNSUBSCRIBE
	}
	for _, sub := range subs {
		joins := sub == first || first.AtBroker.Strikes == 0 && sub.AtBroker.Strikes == 0 &&
			sub.Leaving == first.Leaving && slices.Equal(sub.Properties, first.Properties)
		filter, restoring := sub.AsAsked(), sub.AtBroker.EffectiveFrom.IsZero()
		filter.QoS = max(filter.QoS, sub.AtBroker.Raised)
		filter.RetainHandling = retainHandling(restoring && (sub.RetainedOwed || !sub.NoRetained))
		if !joins || !part.Add(filter, limits) {
			break
		}
	}
	return part
}

// retainHandling never leaves it to the broker whether a subscription is new, as it may have lost one.
func retainHandling(wanted bool) uint8 {
	if wanted {
		return subscription.SendRetained
	}
	return subscription.SendNoRetained
}

// sendRequested deals with the next filters that the device asks for, and reports whether there were any.
func (c *connection) sendRequested() bool {
	session := c.link.session
	r := session.Requests().First()
	if r == nil || len(r.Open) == 0 {
		return false
	}
	l, limits := c.link, c.partLimits()
	if len(l.suspectFilters) > 0 {
		if first := r.Open[0].Filter; l.suspectFilters.barred(checksum(first), l.clock.Now()) {
			l.out.NoteTopic(notice.FilterRefused, first)
			r.SettleFirst(packet.TopicFilterInvalid)
			return true
		}
		if !c.pinged() {
			return false
		}
		limits.MaxFilters = 1 // so that a hang-up shows which it was
	}
	if c.dialect.lacks.Has(upstream.RetainHandling) {
		limits.MaxFilters = protocol.Tighter(limits.MaxFilters, c.alikeInRetained(r.Open))
	}
	var among overlaps
	if !r.Unraisable {
		among = c.overlaps(r.Open)
	}
	// The older filters go first, so that all are in place when the device has its SUBACK.
	if c.unsynced = c.raiseStored(among); len(c.unsynced) > 0 {
		return true
	}
	part := r.NextPart(limits)
	if len(part.Filters) == 0 {
		c.link.out.NoteTopic(notice.TooManyFilters, r.Open[0].Filter)
		r.SettleFirst(packet.TopicFilterInvalid)
		return true
	}
	l.subscribes++
	x := &exchange{request: r, number: l.subscribes, raised: make([]packet.QoS, len(part.Filters))}
	for i := range part.Filters {
		f := &part.Filters[i]
		x.raised[i] = c.raised(*f, among)
		f.QoS, f.RetainHandling = max(f.QoS, x.raised[i]), retainHandling(session.Subscriptions().WantsRetained(&r.Open[i]))
	}
	c.sendPart(&part, x)
	return true
}

// alikeInRetained counts the first filters that all want retained messages, or all do not. Only
// those may share a SUBSCRIBE, as a replayed message does not say which filter it is for.
func (c *connection) alikeInRetained(open []protocol.Filter) (n int) {
	subs := c.link.session.Subscriptions()
	for n < len(open) && subs.WantsRetained(&open[n]) == subs.WantsRetained(&open[0]) {
		n++
	}
	return n
}

// afterRequest returns how the broker has the filter of x at this index, once it has granted it.
func (c *connection) afterRequest(x *exchange, index int, wantsRetained bool) subscription.AtBroker {
	at := subscription.AtBroker{RetainedAsked: wantsRetained, Raised: x.raised[index], Unraisable: x.request.Unraisable}
	if wantsRetained {
		at.AskedIn = x.number
	} else if c.dialect.lacks.Has(upstream.RetainHandling) {
		at.UnaskedIn = x.number
	}
	return at
}

func (c *connection) sendPart(part *protocol.Part, x *exchange) {
	for i, f := range part.Filters {
		f.QoS = min(f.QoS, c.MaxQoS)
		part.Filters[i] = c.dialect.forBroker(f)
	}
	if c.dialect.lacks.Has(upstream.SubscriptionIDs) {
		part.Properties = part.Properties.Without(packet.SubscriptionIdentifier)
	}
	if c.Version != packet.V5 && x.request != nil {
		c.link.out.Counts().DropProperties(part.Properties)
	}
	x.kind, x.filters = part.Kind, len(part.Filters)
	x.id, x.sentAt = c.link.session.ToBroker().NextID(0), c.link.clock.Now()
	c.exchange = x
	c.Send(part.Packet(x.id))
}

func (c *connection) awaits(kind packet.Type, id packet.ID) bool {
	return c.exchange != nil && c.exchange.kind == kind && c.exchange.id == id
}

func (c *connection) unsubscribed(answer *packet.Unsuback) {
	if !c.awaits(packet.UNSUBSCRIBE, answer.ID) {
		return
	}
	for _, sub := range c.exchange.stored {
		c.link.session.Subscriptions().Remove(sub)
	}
	c.exchange = nil
	c.link.ServeRequests()
}

func (c *connection) subscribed(answer *packet.Suback) error {
	if !c.awaits(packet.SUBSCRIBE, answer.ID) {
		return nil
	}
	x := c.exchange
	if len(answer.Codes) != x.filters {
		return errors.New("a SUBACK with the wrong number of codes")
	}
	for i, sub := range x.stored {
		c.storedAnswered(sub, answer.Codes[i])
	}
	if x.request != nil && x.refusesRaised(answer.Codes) {
		x.request.Unraisable = true // it is sent again, as the device asked
	} else if x.request != nil {
		for i, code := range answer.Codes {
			c.requestedAnswered(x, i, code)
		}
	}
	c.exchange = nil
	c.link.ServeRequests()
	return nil
}

// refusesRaised reports whether the broker's ACL may have failed a filter only for its raised QoS.
func (x *exchange) refusesRaised(codes []packet.Code) bool {
	for i, code := range codes {
		if code > packet.GrantedQoS2 && x.raised[i] > 0 {
			return true
		}
	}
	return false
}

func (c *connection) storedAnswered(sub *subscription.Subscription, code packet.Code) {
	at := &sub.AtBroker
	at.Strikes = min(at.Strikes, 1) // it goes on travelling alone
	switch {
	case code <= packet.GrantedQoS2 && at.EffectiveFrom.IsZero():
		at.EffectiveFrom, c.restoreSettles = c.effectiveFrom(c.exchange), c.link.clock.In(retainedSettleTime)
	case code <= packet.GrantedQoS2 || !c.link.session.Subscriptions().Has(sub):
	case at.Raised > 0:
		at.Raised, at.Unraisable = 0, true
		c.unsynced = append(c.unsynced, sub)
	default:
		// It stays, to be tried on the next connection: the broker's ACL may change back.
		at.EffectiveFrom = time.Time{}
		c.link.out.NoteTopic(notice.FilterRefused, sub.Filter)
	}
	c.expectRetained(sub)
}

// requestedAnswered takes the broker's code for the first open filter of a request, which has this index in x.
func (c *connection) requestedAnswered(x *exchange, index int, code packet.Code) {
	r := x.request
	delete(c.link.suspectFilters, checksum(r.Open[0].Filter))
	if code > packet.GrantedQoS2 {
		r.SettleFirst(max(code, packet.UnspecifiedError))
		return
	}
	subs, f := c.link.session.Subscriptions(), &r.Open[0]
	at := c.afterRequest(x, index, subs.WantsRetained(f))
	if at.EffectiveFrom = c.effectiveFrom(x); at.Raised > 0 {
		code = min(code, packet.Code(f.QoS))
	}
	if old := subs.Active(f.Filter); old != nil {
		at.RetainedAsked, at.AskedIn = at.RetainedAsked || old.AtBroker.RetainedAsked, max(at.AskedIn, old.AtBroker.AskedIn)
		at.EffectiveFrom = clock.Earliest(at.EffectiveFrom, old.AtBroker.EffectiveFrom)
	}
	sub := subs.Grant(f, r.Properties, packet.QoS(code))
	sub.AtBroker = at
	c.expectRetained(sub)
	r.SettleFirst(code)
}

func (c *connection) expectRetained(sub *subscription.Subscription) {
	if sub.RetainedOwed {
		c.link.retained.settles = c.link.clock.In(retainedSettleTime)
	}
}
