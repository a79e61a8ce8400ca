package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// dial is the one connection to the broker that is being opened.
type dial struct {
	conn    outbox.ConnID
	purpose purpose
	login   *Login
	check   *loginCheck // nil if no candidate waits for it
}

func (l *Own) startDial(purpose purpose, login *Login, check *loginCheck) {
	l.dial = &dial{conn: l.out.NextConn(), purpose: purpose, login: login, check: check}
	if purpose == forCleanStart && l.session.Situation().Exists {
		l.record.Edit().MaybeCleanStarted = true
	}
	clientID := l.clientID
	if purpose == forScreening {
		clientID = check.candidate.SideID()
	}
	action := outbox.Dial{Conn: l.dial.conn, Connect: login.connect(clientID, purpose, &l.settings), Background: check == nil}
	if check == nil {
		action.Client, action.Origin = l.session.Owner()
	} else {
		action.Client, action.Origin = check.candidate.Identity()
	}
	// Screening goes to the same address of a pool as the link would.
	action.Origin.ClientID = l.clientID
	l.out.Do(action)
}

// Connected answers a Dial with the broker's CONNACK, which is not kept. Whether
// it accepts or refuses, the connection is open until the link closes it.
func (l *Own) Connected(connack *packet.Connack) {
	d, answer := l.dial, ReadConnack(connack.Code)
	switch {
	case answer != Accepted:
		why := "it refused the CONNECT: " + packet.ConnackCode(packet.V5, connack.Code).String()
		l.out.Do(outbox.Close{Conn: d.conn, Why: why, ByPeer: true})
	case d.purpose != forLink:
		l.dismiss(d)
	}
	l.dialled(answer, connack)
}

// DialFailed answers a Dial that got no CONNACK. hungUp says that the CONNECT
// was sent and the other end then closed.
func (l *Own) DialFailed(hungUp bool) {
	if hungUp {
		l.dialled(HungUp, nil)
	} else {
		l.dialled(Unreachable, nil)
	}
}

func (l *Own) dialled(answer Answer, connack *packet.Connack) {
	d := l.dial
	l.dial = nil
	l.trackOutage(answer)
	switch {
	case d.check == nil:
		l.redialled(d, answer, connack)
		// A candidate that waited for this dial need not wait for a second to fail.
		if c := l.session.Candidate(); c != nil && answer == Unreachable && c.Eligible() {
			(&loginCheck{link: l, candidate: c}).decideOffline()
		}
	case d.check == l.check:
		d.check.answered(d, answer, connack)
	case answer == Accepted && d.purpose == forLink:
		l.dismiss(d) // its check was cancelled
	}
}

// dismiss closes an accepted connection that is of no more use.
func (l *Own) dismiss(d *dial) {
	conn := outbox.Conn{ID: d.conn, Version: d.login.Version}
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

func (l *Own) redialled(d *dial, answer Answer, connack *packet.Connack) {
	becomesLink := answer == Accepted && d.purpose == forLink
	if becomesLink {
		l.rememberBroker(connack)
	}
	switch s := l.session.Situation(); {
	case d.login != l.login || !s.Exists || s.Stopping:
		if becomesLink {
			l.dismiss(d)
		}
	case becomesLink:
		l.open(d.conn, connack, false)
	case answer == Accepted:
		// A message may have been queued meanwhile, such as a dead letter's retry.
		if l.owesCleanStart() {
			l.session.ForgottenByBroker()
		}
	case answer == Refused:
		l.session.LoginRefused()
	default:
		l.backoff.evictions = 0
		l.backoff.lengthen(l.clock.Now())
	}
}
