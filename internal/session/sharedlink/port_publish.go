package sharedlink

import (
	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// A session may have maxUncredited bytes of QoS 0 messages with its hub, and asks for credit after each creditEvery.
	maxUncredited = 64 << 10
	creditEvery   = 4 << 10
)

func (p *Port) publishes() bool {
	return p.membership == member && p.login != nil && !p.unverified() && !p.quiet && p.hub().State == link.Up
}

func (p *Port) lender() queue.Lender {
	l := queue.Lender{
		Queue: p.session.ToBroker(), Borrower: (*borrower)(p), Barrier: queue.NoBarrier,
		Window: protocol.Tighter(queue.MaxWindow, p.settings.Broker.MaxInflight),
	}
	// A device may expect the answers to its messages through a SUBSCRIBE that it sent before them.
	if r := p.session.Requests().First(); r != nil {
		l.Barrier = r.Barrier
	}
	if p.session.Situation().Stopping {
		l.Window, l.Barrier = 0, 0
	}
	return l
}

// Publish implements link.Link.
func (p *Port) Publish() bool {
	if !p.publishes() {
		return false
	}
	toBroker := p.session.ToBroker()
	if toBroker.Len() > 0 {
		p.lender().Lend()
	}
	p.replaying = p.replaying && toBroker.Len() > toBroker.Unanswered()
	return true
}

// Bypass implements link.Link.
func (p *Port) Bypass(message *packet.Publish) bool {
	if !p.publishes() || !p.lender().MakeWay(message) || !(*borrower)(p).HasRoom(0) {
		return false
	}
	m := queue.NewMessage(p.clock.Now(), message)
	p.lend(&item{message: m, properties: m.Properties})
	return true
}

func (p *Port) lend(it *item) {
	it.clientID, it.replay = p.clientID, p.replaying
	if it.key == 0 {
		p.out.Charge(it.size())
		if p.uncredited, p.unasked = p.uncredited+it.size(), p.unasked+it.size(); p.unasked >= creditEvery {
			it.credit, p.unasked = uint64(p.unasked), 0
		}
	}
	p.order(it)
}

// borrower is a Port as its queue sees it.
type borrower Port

// HasRoom implements queue.Borrower.
func (b *borrower) HasRoom(qos packet.QoS) bool {
	return qos > 0 || b.uncredited < b.out.Allowance(maxUncredited)
}

// Borrow implements queue.Borrower.
func (b *borrower) Borrow(f *queue.InFlight, message packet.Publish) bool {
	if !b.session.MayPublish(f.Message()) {
		return false
	}
	it := &item{message: f.Message(), properties: message.Properties}
	if message.QoS > 0 {
		it.key = f.Key()
	}
	(*Port)(b).lend(it)
	return message.QoS > 0
}

// Quiet has the port lend no more. It reports whether another link can take the queue over, as the
// hub is done with it or cannot publish.
func (p *Port) Quiet() bool {
	p.quiet = true
	toBroker := p.session.ToBroker()
	if p.check != nil || toBroker.Unanswered() > 0 && p.hub().State == link.Up && p.Attached() {
		return false
	}
	if toBroker.Unanswered() > 0 {
		p.order(recall{p.clientID})
	}
	toBroker.Disconnected()
	p.awaited = nil
	return true
}

// Lead undoes Quiet, and makes the port the session's only link.
func (p *Port) Lead() {
	if !p.quiet {
		return
	}
	subs := p.session.Subscriptions()
	for _, sub := range subs.Sorted() {
		if sub.Leaving {
			subs.Remove(sub)
		} else if sub.RetainedOwed && p.Attached() {
			p.askRetained(sub)
		}
	}
	p.quiet, p.outages = false, p.hub().Outages
}

// Rejoin undoes a Part, once that is complete.
func (p *Port) Rejoin() {
	if p.membership == departed {
		p.membership = outside
	}
	p.Follow()
}

// Yield makes the port only collect messages, beside a link of the session's own.
func (p *Port) Yield() { p.quiet = true }
