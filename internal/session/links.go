package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
)

// A session changes its kind of link by having both for a moment, so that it misses no message. Its
// own link then serves it, and the port only collects. A message may come over both in that moment.
//
//	to shared: the own link catches up ─▶ the port joins ─▶ the own link drains and ends the broker's session
//	to own:    the port finishes publishing ─▶ the own link subscribes ─▶ the hub catches up, and the port parts

// ownLinkWait is how long a session waits for its own link to connect before it joins the shared one.
const ownLinkWait = 5 * time.Second

// linkChange is how far a session has come with going over to a shared link.
type linkChange struct {
	joinBy time.Time
	// hindered says that a filter keeps it from that, under this status and after so many changes of its filters.
	hindered bool
	under    *sharedlink.Status
	changes  uint32
}

func (c *linkChange) deadline(now *clock.Clock) time.Time {
	if now.Due(c.joinBy) {
		return time.Time{}
	}
	return c.joinBy
}

// Shares reports whether the session is a member of a shared link, and so needs Settings.Hub.
func (m *Machine) Shares() bool { return m.port != nil }

// Join returns the order with which a restarted session joins its hub, if it has one. That need not
// wait for a commit, and must not: the hub may connect once all stored sessions have started.
func (m *Machine) Join() (order sharedlink.Order, joins bool) {
	if m.port != nil {
		m.port.Join(func(o sharedlink.Order) { order, joins = o, true })
	}
	return order, joins
}

// chooseFirstLink gives a session that is yet to be made the kind of link that its settings ask for.
func (m *Machine) chooseFirstLink() {
	if m.link != nil && (m.phase != vacant || m.candidate != nil || m.link.Status().Dialling || m.link.Status().Shared == m.settings.Shared) {
		return
	}
	if m.own, m.port = nil, nil; m.settings.Shared {
		m.addPort(sharedlink.Record{})
	} else {
		m.addOwn()
	}
}

func (m *Machine) addOwn() {
	m.own = link.NewOwn(m.clientID, (*linkSide)(&m.Session), &m.clock, &m.out, m.seed)
	if m.port != nil {
		m.port.Yield()
	}
	m.use(m.own)
}

func (m *Machine) addPort(stored sharedlink.Record) {
	if m.port = sharedlink.NewPort(m.clientID, (*linkSide)(&m.Session), &m.clock, &m.out, stored); m.own == nil {
		m.use(m.port)
	} else {
		m.port.Yield()
	}
	m.configureLinks()
}

func (m *Machine) use(l link.Link) {
	m.link = l
	l.UseLogin(m.credentials.value.login())
	m.configureLinks()
}

func (m *Machine) configureLinks() {
	s := &m.settings
	if m.own != nil {
		m.own.Configure(link.Settings{
			Broker: s.Broker, NoUpstream: s.NoUpstream, Window: s.Host, SessionExpiry: s.Expiry, OfflineResume: s.OfflineResume,
		})
	}
	if m.port != nil {
		m.port.Configure(sharedlink.PortSettings{Hub: s.Hub, Broker: &s.Broker, OfflineResume: s.OfflineResume})
	}
}

// changeLinks takes the next step toward the kind of link that the settings ask for, and reports
// whether the session has another link now.
func (m *Machine) changeLinks() bool {
	both := m.own != nil && m.port != nil
	if both && m.phase.exists() {
		m.port.UseLogin(m.credentials.value.login())
		m.port.Follow()
	}
	switch {
	case both && m.stopping():
		m.port.Close("the session is stopping", nil)
	case m.phase != connected && m.phase != away || m.stopping() || m.settings.NoUpstream:
	case m.settings.Shared && m.own != nil:
		return m.goShared()
	case !m.settings.Shared && m.port != nil:
		return m.goOwn()
	case m.port != nil:
		m.port.Lead() // it may have begun to go the other way
	default:
		m.own.Stay()
		m.change = linkChange{}
	}
	return false
}

func (m *Machine) goShared() bool {
	hub := m.settings.Hub.Status()
	if !m.fits(hub) {
		m.own.Stay()
		return m.port != nil && m.leavePort()
	}
	if hub.State != link.Up {
		return false
	}
	if m.port == nil {
		// What the broker has queued for the own link is older than what the shared one will bring.
		m.change.joinBy = cmp.Or(m.change.joinBy, m.clock.In(ownLinkWait))
		if own := m.own.Status(); !m.own.CaughtUp() && own.Wanted && (own.State.Connected() || !m.clock.Due(m.change.joinBy)) {
			return false
		}
		m.addPort(sharedlink.Record{})
		m.record.Edit()
	}
	if m.port.Rejoin(); !m.port.Member() || !m.own.Retire() || m.candidate != nil {
		return false
	}
	m.own, m.change = nil, linkChange{}
	m.use(m.port)
	m.port.Lead()
	m.record.Edit().Releasing = false
	return true
}

// fits reports whether the shared link can serve all of the session's filters.
func (m *Machine) fits(hub *sharedlink.Status) bool {
	c := &m.change
	if c.under != hub || c.changes != m.subscriptions.Changes() {
		subs := m.subscriptions.Sorted()
		i := slices.IndexFunc(subs, func(sub *subscription.Subscription) bool { return !sub.Leaving && !hub.Serves(sub.Filter) })
		if i >= 0 && !c.hindered {
			m.out.NoteTopic(notice.KeepsOwnLink, subs[i].Filter)
		}
		c.hindered, c.under, c.changes = i >= 0, hub, m.subscriptions.Changes()
	}
	return !c.hindered
}

func (m *Machine) goOwn() bool {
	if m.own != nil {
		m.own.Stay()
		return m.leavePort()
	}
	if m.candidate != nil || !m.port.Quiet() {
		return false
	}
	m.addOwn()
	m.record.Edit()
	return true
}

// leavePort keeps the port for as long as the own link lacks the session's subscriptions.
func (m *Machine) leavePort() bool {
	if !m.port.Departed() && m.settings.Hub != nil {
		if m.own.Status().State >= link.Waiting || m.subscriptions.Len() == 0 {
			m.port.Part(true)
		}
		return false
	}
	m.subscriptions.Watch(nil)
	m.port = nil
	m.record.Edit()
	return true
}
