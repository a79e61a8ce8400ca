package sharedlink

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Post takes a parcel of a Delivery.
func (p *Port) Post(to *Member, mail []Mail) {
	for i := range mail {
		p.read(to, &mail[i])
	}
}

func (p *Port) read(to *Member, m *Mail) {
	subs := p.session.Subscriptions()
	switch m.kind {
	case retainedMessage, retainedDone:
		if p.awaited[string(m.filter)] {
			// Once one filter's messages come, the others' are close behind, and the SUBACK goes first.
			if delete(p.awaited, string(m.filter)); m.kind == retainedMessage {
				p.awaited = nil
			}
			p.ServeRequests()
		}
		if sub := subs.Active(m.filter); sub != nil && m.kind == retainedDone {
			subs.RetainedDeliveredFor(sub)
		} else if sub != nil {
			p.deliver(to, m)
		}
	case liveMessage, changedRetained:
		p.deliver(to, m)
	case published, failed:
		p.settle(m)
	case credit:
		p.uncredited = max(p.unasked, p.uncredited-int(m.number))
	case noted:
		p.out.NoteTopic(m.cause, m.filter)
	case joined:
		if p.membership == catchingUp {
			p.membership = member
		}
		r := p.record.Edit()
		r.Run, r.Left = p.hub().Run, nil
	case parted:
		if p.membership = departed; m.position != nil {
			r := p.record.Edit()
			r.Run, r.Left = p.hub().Run, m.position
		}
		subs.Watch(nil)
	}
}

// settle takes the broker's answer to a message that was lent.
func (p *Port) settle(m *Mail) {
	toBroker := p.session.ToBroker()
	f := toBroker.Lent(m.number)
	if m.kind == failed && (f != nil || m.number == 0) {
		p.session.DeadLetter(m.message.Message, m.cause, m.code)
	}
	if f != nil {
		toBroker.Finish(f)
	}
}

// deliver matches the message again, as the filters may have changed while the mail was under way.
func (p *Port) deliver(to *Member, m *Mail) {
	body := m.message.Message
	var c copyFor
	if subs := p.session.Subscriptions(); m.filter != nil {
		if sub := subs.Active(m.filter); sub != nil {
			c.add(sub)
		}
	} else {
		for sub := range subs.Matching(body.Topic) {
			p.consider(&c, sub, m)
		}
	}
	switch {
	case c.filters > 0:
	case c.withheld:
		p.out.Counts().Echoes++
		return
	case m.kind == liveMessage:
		p.out.NoteTopic(notice.Unsubscribed, body.Topic)
		return
	default:
		return
	}
	publish := packet.Publish{
		QoS: min(body.QoS, c.qos), Retain: body.Retain && (m.kind != liveMessage || c.asPublished || p.bridge()),
		Topic: body.Topic, Properties: c.identify(body.Properties), Payload: body.Payload,
	}
	if m.message.Key == 0 {
		p.session.Deliver(&publish)
	} else if key := p.session.DeliverBody(&publish, m.message.Body); key > 0 {
		m.message.heldBy(to.Session, key)
	}
}

func (p *Port) bridge() bool { return p.login != nil && p.login.Bridge }

func (p *Port) consider(c *copyFor, sub *subscription.Subscription, m *Mail) {
	switch _, _, shared := packet.SplitShared(sub.Filter); {
	case shared || sub.Leaving:
	case m.kind == changedRetained && (sub.NoRetained || sub.RetainedOwed):
	case m.own && (sub.NoLocal || p.bridge()): // MQTT-3.8.3-3
		c.withheld = true
	default:
		c.add(sub)
	}
}

// copyFor sums up the filters that one copy of a message is for.
type copyFor struct {
	filters               int
	qos                   packet.QoS
	asPublished, withheld bool
	ids                   []uint32
}

func (c *copyFor) add(sub *subscription.Subscription) {
	c.filters, c.qos, c.asPublished = c.filters+1, max(c.qos, sub.Granted), c.asPublished || sub.RetainAsPublished
	if id, has := sub.Properties.Uint(packet.SubscriptionIdentifier); has {
		c.ids = append(c.ids, id)
	}
}

// identify returns the properties with the Subscription Identifiers behind them (MQTT-3.3.4-4).
func (c *copyFor) identify(properties packet.Properties) packet.Properties {
	slices.Sort(c.ids)
	properties = slices.Clip(properties)
	for _, id := range slices.Compact(c.ids) {
		properties = append(properties, packet.Properties{}.WithUint(packet.SubscriptionIdentifier, id)...)
	}
	return properties
}
