package link

import (
	"cmp"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// dial is the one connection to the broker that is being opened.
type dial struct {
	conn    outbox.ConnID
	purpose purpose
	login   *Login
	dialect dialect
	check   *loginCheck // nil if no candidate waits for it
	// outdated says that the session has changed its broker meanwhile.
	outdated bool
}

func (l *Own) startDial(purpose purpose, login *Login, check *loginCheck) {
	l.dial = &dial{conn: l.out.NextConn(), purpose: purpose, login: login, dialect: dialectFor(login, &l.settings.Broker), check: check}
	if purpose == forCleanStart && l.session.Situation().Exists {
		l.record.Edit().MaybeCleanStarted = true
	}
	if purpose == forLink && l.retirement == retired {
		l.retirement = drained // the broker has a session again
	}
	clientID := l.clientID
	if purpose == forScreening {
		clientID = check.candidate.SideID()
	}
	action := outbox.Dial{Conn: l.dial.conn, Extra: check == nil || purpose == forScreening, Screening: purpose == forScreening, AsUpstream: login.AsUpstream}
	keepAlive := l.keepAlive()
	if check == nil {
		action.Client, action.Origin = l.session.Owner()
		action.ForClient = l.session.Situation().DeviceConnected || l.session.ToBroker().Len() > 0
	} else {
		action.Client, action.Origin = check.candidate.Identity()
		action.ForClient = l.conn == nil || !check.mayResumeOffline()
		keepAlive = cmp.Or(time.Duration(check.keepAlive)*time.Second, keepAlive)
	}
	action.Connect = login.connect(clientID, purpose, keepAlive, &l.settings)
	if purpose == forLink && action.Connect.Version != packet.V5 {
		l.out.Counts().DropProperties(login.UserProperties)
	}
	// Screening goes to the same address of a pool as the link would.
	action.Origin.ClientID = l.clientID
	l.out.Do(action)
}

// Connected answers a Dial with the broker's CONNACK, which is not kept. Whether
// it accepts or refuses, the connection is open until the link closes it.
func (l *Own) Connected(connack *packet.Connack) {
	d, answer := l.dial, protocol.ReadConnack(connack.Code)
	switch {
	case answer != protocol.Accepted:
		why := "it refused the CONNECT: " + packet.ConnackCode(packet.V5, connack.Code).String()
		l.out.Do(outbox.Close{Conn: d.conn, Why: why, ByPeer: true})
	case d.purpose != forLink:
		l.dismiss(d)
	}
	l.dialled(answer, connack)
}

// DialFailed answers a Dial that got no CONNACK.
func (l *Own) DialFailed(answer protocol.Answer) { l.dialled(answer, nil) }

func (l *Own) dialled(answer protocol.Answer, connack *packet.Connack) {
	d := l.dial
	l.dial = nil
	if !d.outdated {
		l.trackOutage(answer)
	}
	switch {
	case d.outdated && (d.check == nil || d.check == l.check):
		if answer == protocol.Accepted && d.purpose == forLink {
			l.dismiss(d)
		}
		l.CancelLoginCheck() // the session has it begun again
	case d.check == nil:
		l.redialled(d, answer, connack)
		// A candidate that waited for this dial need not wait for a second to fail.
		if c := l.session.Candidate(); c != nil && (answer == protocol.Unreachable || answer == protocol.Silent) && c.Eligible() {
			(&loginCheck{link: l, candidate: c}).decideOffline(RefusalFor(answer, nil))
		}
	case d.check == l.check:
		d.check.answered(d, answer, connack)
	case answer == protocol.Accepted && d.purpose == forLink:
		l.dismiss(d) // its login check was cancelled
	}
}

// dismiss closes an accepted connection that is of no more use.
func (l *Own) dismiss(d *dial) {
	conn := outbox.Conn{ID: d.conn, Version: d.dialect.version}
	conn.Send(new(packet.Disconnect))
	conn.Close(l.out, outbox.Close{})
}

// redialDeadline returns when to dial the broker with no candidate waiting.
func (l *Own) redialDeadline() time.Time {
	if l.dial != nil || l.session.Candidate() != nil || !l.wanted() && !l.owesCleanStart() {
		return time.Time{}
	}
	return l.backoff.nextDial(l.clock.Now())
}

func (l *Own) redial() {
	if l.owesCleanStart() {
		l.startDial(forCleanStart, l.login, nil)
	} else {
		l.startDial(forLink, l.login, nil)
	}
}

func (l *Own) redialled(d *dial, answer protocol.Answer, connack *packet.Connack) {
	becomesLink := answer == protocol.Accepted && d.purpose == forLink
	if becomesLink {
		l.rememberBroker(connack)
	}
	switch s := l.session.Situation(); {
	case d.login != l.login || !s.Exists || s.Stopping:
		if becomesLink {
			l.dismiss(d)
		}
	case becomesLink:
		if !l.record.Get().UnverifiedSince.IsZero() {
			l.record.Edit().UnverifiedSince = time.Time{}
		}
		l.open(d, connack, false)
	case answer == protocol.Accepted:
		// A message may have been queued meanwhile, such as a dead letter's retry.
		if l.retirement == drained {
			l.retirement = retired
		} else if l.owesCleanStart() {
			l.session.ForgottenByBroker()
		}
	case answer == protocol.Refused:
		l.session.LoginRefused()
	default:
		if answer == protocol.Redirected {
			l.session.Redirected(RefusalFor(answer, connack))
		}
		if answer == protocol.WrongVersion && !l.absence.wrongVersion {
			l.absence.wrongVersion = true
			l.out.Note(notice.LinkWrongVersion)
		}
		l.backoff.evictions = 0
		l.backoff.Lengthen(l.clock.Now())
	}
}
