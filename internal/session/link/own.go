package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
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
	// MaxPacketSize is the largest packet that mqttwall reads.
	MaxPacketSize int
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
	backoff  backoff

	// Each of these is nil while there is none.
	login *Login
	check *loginCheck
	dial  *dial
	conn  *connection
}

// NewOwn returns a link that is off. seed varies its back-off.
func NewOwn(clientID string, session Session, c *clock.Clock, out *outbox.Outbox, seed uint64) *Own {
	l := &Own{clientID: clientID, session: session, clock: c, out: out, receipts: queue.NewReceipts(row.LinkReceipt, out)}
	l.backoff.jitter.Seed(seed, seed)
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
		status.State = l.conn.state
		return status
	}
	paused := l.backoff.paused(l.clock.Now())
	if status.Wanted && !paused {
		status.State = Down
	}
	// After a clean start the device has its CONNACK a moment before the link is up.
	status.BrokerAway = status.State == Off || l.backoff.delay > 0 || !record.OutageSince.IsZero()
	switch {
	case l.login == nil:
		status.Paused = PausedForCredentials
	case record.Evicted:
		status.Paused = PausedForEvictions
	case paused:
		status.Paused = PausedForDeadLetters
	case l.session.Situation().StoreFull:
		status.Paused = PausedForStore
	}
	return status
}

func (l *Own) mayDial(s Situation) bool {
	return s.Exists && !s.Stopping && l.login != nil && !l.record.Get().Evicted
}

// wanted reports whether the session has a use for a connection.
func (l *Own) wanted() bool {
	s := l.session.Situation()
	// What is owed to the broker goes out even while the store is full, as that makes room.
	return l.mayDial(s) && (l.session.ToBroker().Len() > 0 || !s.StoreFull && !s.Ended)
}

// owesCleanStart reports whether all that is left to do is to end the broker's session.
func (l *Own) owesCleanStart() bool {
	s := l.session.Situation()
	return l.mayDial(s) && s.Ended && !s.HasWill && l.session.ToBroker().Len() == 0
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
	} else if l.clock.Due(l.redialDeadline()) {
		l.redial()
	}
}

func (l *Own) closeIfUseless() {
	switch s, wanted := l.session.Situation(), l.wanted(); {
	case s.Stopping:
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
		next = clock.Earliest(next, l.check.evictBy)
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
	}
	return publishes
}

// Bypass implements Link.
func (l *Own) Bypass(p *packet.Publish) bool {
	if l.conn == nil || !l.conn.publishes() {
		return false
	}
	sender := l.conn.sender()
	if !sender.MakeWay() || !l.conn.Takes(p) {
		return false
	}
	sender.Bypass(p)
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
func (l *Own) giveUp(why string) {
	l.conn.Close(l.out, outbox.Close{Why: why})
	l.backoff.afterLoss(l.clock.Now(), l.conn.since)
	l.forgetConnection()
}

func (l *Own) forgetConnection() {
	l.conn = nil
	l.retained.settles = time.Time{}
	l.session.ToBroker().Disconnected()
}

// DiscardSession implements Link.
func (l *Own) DiscardSession() {
	l.receipts.Clear()
	l.retained.forgetSeen()
	if c := l.conn; c != nil {
		if c.unsynced = nil; c.exchange != nil {
			c.exchange.request = nil
		}
	}
}
