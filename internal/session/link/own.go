package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/echo"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Settings are the operator's choices for one link.
type Settings struct {
	Broker upstream.Limits
	// NoUpstream says that the session's upstream is not in the config.
	NoUpstream bool
	// Window is nil if there is none.
	Window Window
	// SessionExpiry is for how long a 5.0 broker is asked to keep the session.
	SessionExpiry time.Duration
	// OfflineResume is for how long into an outage the stored credentials resume the session.
	OfflineResume time.Duration
}

// Own is the Link of one session alone. It shares the session's clock and outbox, so that one
// commit covers a message and the link's receipt for it.
type Own struct {
	clientID string
	session  Session
	clock    *clock.Clock
	out      *outbox.Outbox
	settings Settings

	record   row.Tracked[Record]
	receipts queue.Receipts
	retained retained
	known    knownValues
	echoes   echo.Awaited
	backoff  redials
	absence  absence
	restarts restarts
	// subscribes numbers the SUBSCRIBE packets.
	subscribes uint32
	// lostToScreening says that the link was lost during a login under a side id.
	lostToScreening bool
	// The QoS 0 topics and the filters that the broker may hang up on.
	suspectTopics, suspectFilters suspects
	// shed says that the link was closed to make room for a client.
	shed       bool
	retirement retirement

	// Each of these is nil while there is none.
	login *Login
	check *loginCheck
	dial  *dial
	conn  *connection
}

// NewOwn returns a link that is off. seed varies its back-off.
func NewOwn(clientID string, session Session, c *clock.Clock, out *outbox.Outbox, seed uint64) *Own {
	l := &Own{clientID: clientID, session: session, clock: c, out: out, receipts: queue.NewReceipts(row.LinkReceipt, out)}
	l.backoff.Seed(seed)
	return l
}

// Configure replaces the settings.
func (l *Own) Configure(settings Settings) { l.settings = settings }

// UseLogin implements Link.
func (l *Own) UseLogin(login *Login) { l.login = login }

// Status implements Link.
func (l *Own) Status() Status {
	record := l.record.Get()
	status := Status{
		Wanted: l.wanted(), Dialling: l.dial != nil, Checking: l.check != nil,
		Evicted: record.Evicted, OutageSince: record.OutageSince, BrokerProperties: record.BrokerProperties,
	}
	if l.conn != nil {
		status.State, status.Resubscribing = l.conn.state, l.conn.state == Restoring && l.conn.afterEviction
		return status
	}
	paused := l.backoff.paused(l.clock.Now())
	if status.Wanted && !paused {
		status.State = Down
	}
	// After a clean start the device has its CONNACK a moment before the link is up.
	status.BrokerAway = status.State == Off || l.backoff.Failing() || !record.OutageSince.IsZero()
	switch s := l.session.Situation(); {
	case l.settings.NoUpstream:
		status.Paused = PausedForUpstream
	case l.login == nil:
		status.Paused = PausedForCredentials
	case record.Evicted:
		status.Paused = PausedForEvictions
	case paused:
		status.Paused = PausedForDeadLetters
	case s.StoreFull:
		status.Paused = PausedForStore
	case status.Wanted || s.Ended:
	case l.shed:
		status.Paused = PausedForRoom
	case l.standsAside(s):
		status.Paused = PausedForSharing
	}
	return status
}

func (l *Own) mayDial(s Situation) bool {
	return s.Exists && !s.Stopping && l.login != nil && !l.record.Get().Evicted && !l.settings.NoUpstream
}

// wanted reports whether the session has a use for a connection.
func (l *Own) wanted() bool {
	s := l.session.Situation()
	if l.retirement != serving {
		return l.mayDial(s) && l.retirement == draining
	}
	// What is owed to the broker goes out even while the store is full, as that makes room.
	return l.mayDial(s) && (l.session.ToBroker().Len() > 0 || !s.StoreFull && !s.Ended && !l.shed && !l.standsAside(s))
}

// standsAside holds for an absent member of a shared subscription. With a link
// the broker would take it for present, and give it work that others could do.
func (l *Own) standsAside(s Situation) bool {
	return !s.DeviceConnected && l.session.Subscriptions().AnyShared()
}

// owesCleanStart reports whether all that is left to do is to end the broker's session.
func (l *Own) owesCleanStart() bool {
	s := l.session.Situation()
	return l.mayDial(s) && (l.retirement == drained || s.Ended && !s.HasWill && l.session.ToBroker().Len() == 0)
}

// Advance implements Link.
func (l *Own) Advance() {
	if l.conn != nil {
		l.closeIfUseless()
	}
	if l.conn != nil {
		l.conn.watch()
	}
	if l.conn != nil {
		l.conn.subscribe()
		l.conn.reportOutage()
	} else if l.clock.Due(l.redialDeadline()) {
		l.redial()
	}
}

func (l *Own) closeIfUseless() {
	switch s, wanted := l.session.Situation(), l.wanted(); {
	case s.Stopping:
		l.known.keepAll()
	case !wanted && s.StoreFull:
		l.out.Note(notice.LinkStoreFull)
		l.Close("the store is full", nil)
	case !wanted:
		l.Close("the session has no more use for it", nil)
	case l.conn.outOfRoom && !s.StoreFull:
		l.Close("the store has room again, and the broker is to repeat what was missed", nil)
	}
}

// Deadline implements Link.
func (l *Own) Deadline() time.Time {
	next := l.requestDeadline()
	if l.check != nil {
		next = clock.Earliest(next, l.check.waitUntil)
	}
	switch {
	case l.conn == nil:
		return clock.Earliest(next, l.redialDeadline())
	case !l.wanted() && !l.session.Situation().Stopping:
		return clock.Earliest(next, l.clock.Now()) // its last message has just gone out
	}
	return clock.Earliest(next, l.conn.deadline(), l.retained.settles)
}

// Publish implements Link.
func (l *Own) Publish() bool {
	publishes := l.conn != nil && l.conn.publishes()
	if publishes {
		l.conn.sender().Send()
		l.conn.afterSending()
	}
	return publishes
}

// Bypass implements Link.
func (l *Own) Bypass(p *packet.Publish) bool {
	if l.conn == nil || !l.conn.publishes() {
		return false
	}
	sender := l.conn.sender()
	defer l.conn.afterSending()
	if !sender.MakeWay() || sender.Overtakes(p.Topic, 0, p.Retain) || !l.conn.Takes(p) || !l.conn.Ready(nil, 0) {
		return false
	}
	if l.conn.maySendQoS0(p.Topic) {
		sender.Bypass(p)
	}
	return true
}

// Close implements Link.
func (l *Own) Close(why string, properties packet.Properties) {
	if l.conn != nil {
		l.conn.Send(&packet.Disconnect{Properties: properties})
		l.conn.Close(l.out, outbox.Close{Why: why})
		l.forgetConnection()
	}
}

// giveUp closes a connection that does not work, to dial another.
func (l *Own) giveUp(how outbox.Close) {
	l.conn.Close(l.out, how)
	l.backoff.AfterLoss(l.clock.Now(), l.conn.since)
	l.forgetConnection()
}

func (l *Own) forgetConnection() {
	l.conn = nil
	l.retained.settles = time.Time{}
	l.session.ToBroker().Disconnected()
}

// ForgetDelivered implements Link.
func (l *Own) ForgetDelivered() { l.known.forgetAll() }

// ChangeBroker implements Link.
func (l *Own) ChangeBroker(why string) {
	l.Close(why, nil)
	l.backoff.Reset()
	l.deviceReturned()
	l.absence = absence{outage: true}
	l.suspectTopics, l.suspectFilters = nil, nil
	if l.dial != nil {
		l.dial.outdated = true
	}
	// Whatever Session Present the new broker gives, it knows none of the QoS 2 exchanges.
	*l.record.Edit() = Record{MaybeCleanStarted: true, KnownValues: l.record.Get().KnownValues}
}

// DiscardSession implements Link.
func (l *Own) DiscardSession() {
	l.receipts.Clear()
	l.retained.forgetSeen()
	l.known.forgetAll()
	l.echoes = echo.Awaited{}
	if c := l.conn; c != nil {
		if c.unsynced = nil; c.exchange != nil {
			c.exchange.request = nil
		}
	}
}
