package sharedlink

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/session/subscription"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Record is what a session stores of its shared link. Its JSON keys are part of the stored format.
type Record struct {
	// Run is set in a cluster. The session has had all that this run has stored, or all up to Left.
	Run
	Left *Position `json:"left,omitempty"`
	// UnverifiedSince is since when the device has resumed without the broker's word.
	UnverifiedSince time.Time `json:"unverified_since,omitzero"`
}

// PortSettings are the operator's choices for one session.
type PortSettings struct {
	// Hub is nil for a session that is only looked at, or whose upstream is gone.
	Hub           Host
	Broker        *upstream.Limits
	OfflineResume time.Duration
}

// membership is how far a Port has come with its hub.
type membership uint8

const (
	outside membership = iota
	// catchingUp waits for the messages that the session has missed on its way from another node.
	catchingUp
	member
	// parting waits for its last mail.
	parting
	departed
)

// Port is the link.Link of a session on a shared link. It shares the session's clock and outbox.
type Port struct {
	clientID  string
	session   link.Session
	clock     *clock.Clock
	out       *outbox.Outbox
	settings  PortSettings
	record    row.Tracked[Record]
	login     *link.Login
	check     *loginCheck
	recheckAt time.Time

	membership membership
	// partsLater says that the hub has been asked to catch up first.
	partsLater bool
	// connected is what the hub was last told of the device, and outages what the session was of the hub.
	connected bool
	outages   uint32
	// quiet keeps it from lending, as the session is going over to a link of its own.
	quiet bool
	// replaying says that some messages have waited ever since the link was last down.
	replaying bool
	// uncredited is how many bytes of QoS 0 messages the hub may still have, of which it has yet to be asked about unasked.
	uncredited, unasked int
	// awaited are the filters of the first request whose retained messages have not begun to come.
	awaited map[string]bool
}

// NewPort returns one that has yet to join its hub.
func NewPort(clientID string, session link.Session, c *clock.Clock, out *outbox.Outbox, stored Record) *Port {
	return &Port{clientID: clientID, session: session, clock: c, out: out, record: row.Restored(stored)}
}

// Configure replaces the settings. With another hub, the port joins that one.
func (p *Port) Configure(settings PortSettings) {
	if p.settings.Hub != nil && p.settings.Hub != settings.Hub && p.membership != outside {
		p.membership, p.uncredited, p.unasked, p.awaited = outside, 0, 0, nil
		*p.record.Edit() = Record{}
		p.session.Subscriptions().Watch(nil)
		if !p.quiet {
			p.session.ToBroker().Disconnected()
		}
	}
	p.settings = settings
}

// Record returns the record, for whoever stores it.
func (p *Port) Record() *row.Tracked[Record] { return &p.record }

var noHub = &Status{Health: Health{State: link.Off}}

func (p *Port) hub() *Status {
	if p.settings.Hub == nil {
		return noHub
	}
	return p.settings.Hub.Status()
}

func (p *Port) order(what order) { p.out.Do(Order{To: p.settings.Hub, what: what}) }

// UseLogin implements link.Link. The login only says that the owner is trusted.
func (p *Port) UseLogin(login *link.Login) { p.login = login }

// Status implements link.Link.
func (p *Port) Status() link.Status {
	status := LinkStatus(p.hub(), p.login != nil)
	status.Checking, status.Dialling = p.check != nil, p.check != nil
	switch s := p.session.Situation(); {
	case s.Stopping && p.Attached():
		status.State = link.Up // the session is not done before its last mail
	case s.Stopping:
		status.State = link.Off
	case status.State == link.Up && (p.membership != member || p.unverified()):
		status.State = link.Restoring
	}
	return status
}

// LinkStatus describes a session's link by its hub, and by whether the session has credentials.
func LinkStatus(hub *Status, trusted bool) link.Status {
	status := link.Status{
		Shared: true, State: hub.State, Wanted: trusted, BrokerAway: !hub.OutageSince.IsZero() || hub.State == link.Off,
		OutageSince: hub.OutageSince, BrokerProperties: hub.BrokerProperties,
	}
	switch {
	case hub.State == link.Off:
		status.Paused = link.PausedForUpstream
	case !trusted:
		status.State, status.Paused, status.BrokerAway = link.Off, link.PausedForCredentials, true
	}
	return status
}

// Attached reports whether mail may still come.
func (p *Port) Attached() bool {
	return p.membership != outside && p.membership != departed && !p.hub().Closed
}

// Departed reports whether the port has had its last mail.
func (p *Port) Departed() bool { return p.membership == departed }

// Member reports whether the session gets all its messages from the hub.
func (p *Port) Member() bool { return p.membership == member }

// Unavailable implements link.Link. The members of a group may be on several nodes.
func (p *Port) Unavailable() upstream.Features {
	if p.hub().Clustered {
		return upstream.SharedSubscriptions
	}
	return 0
}

// Carries implements link.Link.
func (p *Port) Carries(filter []byte) bool { return p.hub().Covers(filter) }

// Advance implements link.Link.
func (p *Port) Advance() {
	s := p.session.Situation()
	if p.Follow(); p.membership == outside {
		return
	}
	if p.clock.Due(p.recheckDeadline()) {
		p.recheck(p.settings.Broker.SkipScreening)
	}
	if hub := p.hub(); hub.State != link.Up {
		p.replaying = true
	} else if p.outages != hub.Outages {
		p.outages = hub.Outages
		p.session.OutageEnded()
	}
	if s.Ended && !s.HasWill && p.session.ToBroker().Len() == 0 && p.session.Candidate() == nil {
		p.session.ForgottenByBroker()
	}
}

// Follow is the part of Advance that a port does while another link serves the session.
func (p *Port) Follow() {
	if p.membership == outside {
		p.Join(func(o Order) { p.out.Do(o) })
	}
	s, hub := p.session.Situation(), p.hub()
	if p.membership != catchingUp && p.membership != member {
		return
	}
	if p.connected != s.DeviceConnected {
		p.connected = s.DeviceConnected
		p.order(presence{p.connected})
	}
	if p.membership == member && hub.Clustered && p.record.Get().Run != hub.Run {
		r := p.record.Edit()
		r.Run, r.Left = hub.Run, nil
	}
}

// Join gives the order to join, if it is time for that.
func (p *Port) Join(give func(Order)) {
	s, hub, subs := p.session.Situation(), p.hub(), p.session.Subscriptions()
	if p.membership != outside || p.settings.Hub == nil || !s.Exists || s.Stopping {
		return
	}
	o := join{connected: s.DeviceConnected}
	var owed []*subscription.Subscription
	for _, sub := range subs.Sorted() {
		if !sub.Leaving {
			o.filters = append(o.filters, sub.Filter)
		}
		if !sub.Leaving && sub.RetainedOwed && !p.quiet {
			owed = append(owed, sub)
		}
	}
	p.membership, p.connected, p.outages = member, s.DeviceConnected, hub.Outages
	if stored := p.record.Get(); hub.Clustered && stored.Link != 0 {
		o.from, p.membership = &stored, catchingUp
	}
	give(Order{To: p.settings.Hub, what: o})
	subs.Watch(p)
	for _, sub := range owed {
		p.askRetained(sub)
	}
}

// FilterChanged implements subscription.Watcher.
func (p *Port) FilterChanged(filter []byte, active bool) { p.order(changeFilter{filter, active}) }

// Deadline implements link.Link.
func (p *Port) Deadline() time.Time {
	if r := p.session.Requests().First(); r != nil {
		return clock.Earliest(r.Deadline, p.recheckDeadline())
	}
	// Its last message may just have gone out.
	if s := p.session.Situation(); s.Ended && !s.HasWill && p.session.ToBroker().Len() == 0 && p.session.Candidate() == nil && p.membership != outside {
		return p.clock.Now()
	}
	return p.recheckDeadline()
}

// Close implements link.Link. The session goes on collecting messages unless it is stopping.
func (p *Port) Close(string, packet.Properties) {
	if p.session.Situation().Stopping {
		p.Part(false)
	}
}

// Part leaves the hub, if whenCaughtUp only after all that the broker has routed by now.
func (p *Port) Part(whenCaughtUp bool) {
	if p.membership == catchingUp || p.membership == member || p.membership == parting && !whenCaughtUp && p.partsLater {
		p.membership, p.partsLater = parting, whenCaughtUp
		p.order(part{whenCaughtUp})
	}
}

// ChangeBroker implements link.Link. The new broker's hub comes with the next settings.
func (p *Port) ChangeBroker(string) { p.CancelLoginCheck() }

// DiscardSession implements link.Link.
func (p *Port) DiscardSession() { p.awaited = nil }

// ForgetDelivered implements link.Link.
func (*Port) ForgetDelivered() {}

// Unpause implements link.Link.
func (*Port) Unpause() {}

// Idle reports whether the port has nothing that Resume would not bring back.
func (p *Port) Idle() bool {
	hub := p.hub()
	return p.membership == member && !p.connected && p.check == nil && !p.unverified() && p.uncredited == p.unasked && !p.quiet &&
		(!hub.Clustered || hub.Run.Link != 0 && p.record.Get().Run == hub.Run)
}

// Resume is for a session that was asleep, and has been a member all the while.
func (p *Port) Resume() {
	p.membership, p.outages = member, p.hub().Outages
	p.session.Subscriptions().Watch(p)
}
