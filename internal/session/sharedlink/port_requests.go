package sharedlink

import (
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// ServeRequests implements link.Link. No filter needs the broker's word, but a SUBACK waits for the
// retained messages to begin, so that they are ahead of whatever is published in answer to it.
func (p *Port) ServeRequests() {
	p.Follow()
	requests := p.session.Requests()
	for r := requests.First(); r != nil; r = requests.First() {
		overdue := p.clock.Due(r.Deadline)
		if p.membership == catchingUp && !overdue {
			return // a new filter must not get the messages that the session has missed
		}
		r.SettleEach(func(f *protocol.Filter) (packet.Code, bool) {
			if r.Kind == packet.UNSUBSCRIBE {
				return p.unsubscribe(f.Filter), true
			}
			return p.subscribe(r, f), true
		})
		if hub := p.hub(); len(p.awaited) > 0 && !overdue && hub.OutageSince.IsZero() && hub.Trouble != notice.SharedRefused {
			return
		}
		p.awaited = nil
		requests.AnswerFirst()
	}
}

func (p *Port) subscribe(r *subscription.Request, f *protocol.Filter) packet.Code {
	subs := p.session.Subscriptions()
	if subs.Active(f.Filter) == nil && covered(p.hub().Refused, f.Filter) {
		p.out.NoteTopic(notice.UnderRefusedTopic, f.Filter)
		return packet.NotAuthorized
	}
	asks := subs.WantsRetained(f)
	sub := subs.Grant(f, r.Properties, min(f.QoS, p.settings.Broker.MaxQoS))
	if asks && p.askRetained(sub) {
		if p.awaited == nil {
			p.awaited = map[string]bool{}
		}
		p.awaited[string(sub.Filter)] = true
	}
	return packet.Code(sub.Granted)
}

// askRetained reports whether there may be any.
func (p *Port) askRetained(sub *subscription.Subscription) bool {
	if _, _, shared := packet.SplitShared(sub.Filter); shared || !p.Carries(sub.Filter) {
		p.session.Subscriptions().RetainedDeliveredFor(sub)
		return false
	}
	p.order(askRetained{sub.Filter})
	return true
}

func (p *Port) unsubscribe(filter []byte) packet.Code {
	if p.session.Subscriptions().Active(filter) == nil {
		return packet.NoSubscriptionExisted
	}
	p.LeaveFilter(filter)
	return packet.Success
}

// LeaveFilter implements link.Link.
func (p *Port) LeaveFilter(filter []byte) {
	subs := p.session.Subscriptions()
	if sub := subs.Active(filter); sub != nil {
		subs.Remove(sub)
	}
}
