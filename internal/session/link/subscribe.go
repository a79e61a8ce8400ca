package link

import (
	"errors"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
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
}

// resubscribe has all subscriptions sent again, since Session Present cannot be trusted.
func (c *connection) resubscribe() {
	c.unsynced = c.link.session.Subscriptions().Sorted()
	for _, sub := range c.unsynced {
		sub.AtBroker.RetainedAsked = false
	}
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
		c.sendPart(&part, &exchange{stored: stored})
	}
	return true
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
		filter := packet.Subscription{
			Filter: sub.Filter, QoS: sub.QoS, NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished,
			RetainHandling: retainHandling(sub.RetainedOwed || !sub.NoRetained),
		}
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
	part := r.NextPart(limits)
	if len(part.Filters) == 0 {
		c.link.out.NoteTopic(notice.TooManyFilters, r.Open[0].Filter)
		r.SettleFirst(packet.TopicFilterInvalid)
		return true
	}
	for i := range part.Filters {
		part.Filters[i].RetainHandling = retainHandling(session.Subscriptions().WantsRetained(&r.Open[i]))
	}
	c.sendPart(&part, &exchange{request: r})
	return true
}

func (c *connection) sendPart(part *protocol.Part, x *exchange) {
	for i := range part.Filters {
		part.Filters[i].QoS = min(part.Filters[i].QoS, c.MaxQoS)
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
	if x.request != nil {
		for _, code := range answer.Codes {
			c.requestedAnswered(x.request, code)
		}
	}
	c.exchange = nil
	c.link.ServeRequests()
	return nil
}

func (c *connection) storedAnswered(sub *subscription.Subscription, code packet.Code) {
	sub.AtBroker.Strikes = min(sub.AtBroker.Strikes, 1) // it goes on travelling alone
	if code > packet.GrantedQoS2 && c.link.session.Subscriptions().Has(sub) {
		// It stays, to be tried on the next connection: the broker's ACL may change back.
		c.link.out.NoteTopic(notice.FilterRefused, sub.Filter)
	}
	c.expectRetained(sub)
}

// requestedAnswered takes the broker's code for the first open filter of r.
func (c *connection) requestedAnswered(r *subscription.Request, code packet.Code) {
	delete(c.link.suspectFilters, checksum(r.Open[0].Filter))
	if code > packet.GrantedQoS2 {
		r.SettleFirst(max(code, packet.UnspecifiedError))
		return
	}
	subs, f := c.link.session.Subscriptions(), &r.Open[0]
	old := subs.Active(f.Filter)
	asked := subs.WantsRetained(f) || old != nil && old.AtBroker.RetainedAsked
	sub := subs.Grant(f, r.Properties, packet.QoS(code))
	sub.AtBroker.RetainedAsked = asked
	c.expectRetained(sub)
	r.SettleFirst(code)
}

func (c *connection) expectRetained(sub *subscription.Subscription) {
	if sub.RetainedOwed {
		c.link.retained.settles = c.link.clock.In(retainedSettleTime)
	}
}
