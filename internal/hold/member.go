package hold

import (
	"context"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
)

// hubFor returns the shared link that the session is to use, or has yet to leave.
func (a *actor) hubFor(upstream string, settings *session.Settings) sharedlink.Host {
	switch {
	case a.hub != nil && a.hub.serves(upstream, settings.Shared):
		return a.hub
	case settings.Shared || a.hub == nil && a.machine.Shares():
		return a.host.hubs.of(upstream)
	}
	return nil
}

// give passes an order on to the session's hub.
func (a *actor) give(order sharedlink.Order) {
	to, _ := order.To.(*hub)
	if order.Joins() {
		a.leaveHub()
		a.hub, a.member = to, &sharedlink.Member{Mailbox: a, Session: a.claim.Session}
	}
	if to != nil && to == a.hub {
		to.enqueue(func() { to.machine.Take(time.Now(), a.member, order) })
	}
}

// followHub forgets the hub of a session that has gone over to a link of its own.
func (a *actor) followHub() {
	if a.hub != nil && !a.machine.Shares() {
		a.leaveHub()
	}
}

func (a *actor) leaveHub() {
	if h := a.hub; h != nil {
		h.enqueue(func() { h.machine.Leave(a.member) })
		a.hub, a.member = nil, nil
	}
}

// Post implements sharedlink.Mailbox.
func (a *actor) Post(to *sharedlink.Member, mail []sharedlink.Mail, atomic bool) {
	a.do(func(now time.Time) {
		if to == a.member {
			a.machine.Post(now, to, mail)
			if atomic {
				a.account.bound.Store(true)
			}
		}
	})
}

// checkLoginOnSide carries out a Dial that has OnSide set.
func (a *actor) checkLoginOnSide(ctx context.Context, cancel context.CancelFunc, dial *outbox.Dial) {
	defer cancel()
	l := &login{host: a.host, clientID: a.claim.ClientID, dial: dial, term: a.claim.Term}
	a.host.hubs.of(dial.Client.Upstream).side.check(ctx, l)
	a.do(func(now time.Time) {
		a.cancelDial = nil
		a.machine.LoginChecked(now, l.answer, l.answeredWith())
	})
}
