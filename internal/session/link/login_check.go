package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// evictionWait is how long a replaced connection is still read. A broker without
// a queue never repeats what it has sent there.
const evictionWait = time.Second

// loginCheck asks the broker whether it accepts a candidate, for mqttwall judges no password itself.
//
// The plain way to ask is to log in under the real client id, and to keep that connection as the
// link. But some brokers evict the link for such a CONNECT even if they refuse it, so that anyone
// could knock a session off the broker with a wrong password. Hence the steps:
//
//	screening ── accepted, and the stored credentials resume the session ─────────────▶ admit
//	  │  │  └─── accepted otherwise, or the stored credentials are refused ──▶ trial
//	  │  └────── new credentials refused, and the link is down ───────────────────────▶ refuse
//	  ▼          new credentials refused, and the link is up
//	control ──── the stored credentials are not refused, so screening works ──────────▶ refuse
//	  ▼          they are refused too
//	trial ────── refused ─────────────────────────────────────────────────────────────▶ refuse
//	  │  └────── accepted with a clean start ─────────────────────────────────────────▶ admit
//	  ▼          accepted to resume
//	evicting ─── the old connection has ended, and the new one becomes the link ──────▶ admit
//
// A check with no link to protect, or against a broker that cannot screen, begins with the trial.
// If the broker cannot be reached at any step, decideOffline has the last word.
type loginCheck struct {
	link      *Own
	candidate Candidate
	step      step

	// sideRefusal is the broker's code, if it refused the candidate in screening.
	sideRefusal packet.Code
	// sideUnsure says that a refusal there was only a close, which may have been the network's.
	sideUnsure bool

	successor *dial // the accepted connection that becomes the link
	connack   packet.Connack
	evictBy   time.Time
}

type step uint8

const (
	// screening tries the candidate's login under another client id.
	screening step = iota
	// control tries the stored login there, to learn whether screening works at all.
	control
	// trial tries the candidate's login under the real client id.
	trial
	// evicting has been accepted, and waits for the old connection to end.
	evicting
)

// CheckLogin implements Link.
func (l *Own) CheckLogin(c Candidate) {
	switch k := l.check; {
	case k == nil:
		l.check = &loginCheck{link: l, candidate: c}
		l.check.begin()
	case k.step == evicting && (l.conn == nil || l.clock.Due(k.evictBy)):
		k.admit(false)
	}
}

// CancelLoginCheck implements Link.
func (l *Own) CancelLoginCheck() {
	k := l.check
	if k == nil {
		return
	}
	l.check = nil
	k.dismissSuccessor()
	if k.step >= trial && l.conn != nil {
		l.conn.contestedUntil = l.clock.In(l.settings.Broker.AckTimeout)
	}
}

// FirstLogin returns the CONNECT that the broker must accept before another node is asked for the
// session, or nil if the candidate needs none. It changes nothing: the whole check follows once
// the session is here.
func (l *Own) FirstLogin(c Candidate) *outbox.Dial {
	if l.login == nil || c.Known() {
		return nil
	}
	first := &outbox.Dial{Connect: c.Login().connect(l.clientID, forLink, &l.settings)}
	if l.screens() {
		first.Connect = c.Login().connect(c.SideID(), forScreening, &l.settings)
	}
	first.Client, _ = l.session.Owner()
	_, first.Origin = c.Identity()
	return first
}

// screens reports whether the broker can be asked under another client id.
func (l *Own) screens() bool {
	return !l.settings.Broker.SkipScreening && !l.record.Get().SkipScreening
}

func (k *loginCheck) begin() {
	l, c := k.link, k.candidate
	if l.session.Situation().Exists && l.login != nil && l.screens() && (l.conn != nil || !c.Known()) {
		k.step = screening
		l.startDial(forScreening, c.Login(), k)
	} else {
		k.beginTrial()
	}
}

func (k *loginCheck) beginTrial() {
	c := k.candidate
	if !c.Eligible() {
		c.Refuse(packet.NotAuthorized, notice.OtherOwner)
		return
	}
	k.step = trial
	if c.StartsAnew() {
		k.link.startDial(forCleanStart, c.Login(), k)
	} else {
		k.link.startDial(forLink, c.Login(), k)
	}
}

// answered takes the broker's answer to the present step. connack is nil if it sent none.
func (k *loginCheck) answered(d *dial, answer Answer, connack *packet.Connack) {
	code := packet.NotAuthorized
	if answer == Refused {
		code = packet.ConnackCode(packet.V5, connack.Code)
	}
	if answer == HungUp && k.link.conn != nil {
		answer = Refused // the broker is evidently there
	}
	switch {
	case answer == Unreachable || answer == HungUp:
		k.decideOffline()
	case k.step == screening:
		k.sideUnsure = connack == nil
		k.screened(answer, code)
	case k.step == control && answer == Refused && (connack != nil || k.sideUnsure):
		k.sideUnsure = connack == nil
		k.beginTrial()
	case k.step == control:
		k.candidate.Refuse(k.sideRefusal, notice.LoginRefused)
	case answer == Refused:
		k.candidate.Refuse(code, notice.LoginRefused)
		// A wrong guess must cost the owner nothing, but the stored credentials may have been revoked.
		if connack != nil && k.candidate.Known() {
			k.link.session.LoginRefused()
		}
	default:
		k.trialAccepted(d, connack)
	}
}

func (k *loginCheck) screened(answer Answer, code packet.Code) {
	l, c := k.link, k.candidate
	switch {
	case answer == Accepted && c.Known() && !c.StartsAnew():
		k.admit(false)
	case answer == Accepted:
		k.beginTrial()
	case c.Known():
		// Either the broker ties credentials to the client id, or it has revoked them.
		k.sideRefusal = code
		k.beginTrial()
	case l.conn != nil:
		k.sideRefusal, k.step = code, control
		l.startDial(forScreening, l.login, k)
	default:
		c.Refuse(code, notice.LoginRefused)
	}
}

func (k *loginCheck) trialAccepted(d *dial, connack *packet.Connack) {
	l := k.link
	if k.sideRefusal != packet.Success && !k.sideUnsure {
		l.record.Edit().SkipScreening = true
		l.out.Note(notice.NoScreening)
	}
	l.rememberBroker(connack)
	if d.purpose == forCleanStart {
		k.admit(true)
		return
	}
	k.step, k.successor, k.evictBy = evicting, d, l.clock.In(evictionWait)
	k.connack = packet.Connack{SessionPresent: connack.SessionPresent, Properties: connack.Properties.Without()}
}

// decideOffline is for a candidate that the broker cannot be asked about. Only the stored
// credentials get in, only to resume, and only for OfflineResume into the outage.
func (k *loginCheck) decideOffline() {
	l, c := k.link, k.candidate
	allowed := l.settings.OfflineResume
	recent := allowed > 0 && !l.clock.Due(clock.After(l.record.Get().OutageSince, allowed))
	// The broker has just refused these credentials in screening, and only a live link outweighs that.
	justRefused := k.sideRefusal != packet.Success && l.conn == nil
	if l.session.Situation().Exists && recent && !justRefused && c.Known() && !c.StartsAnew() {
		l.out.Note(notice.OfflineResume)
		k.admit(false)
	} else {
		c.Refuse(packet.ServerUnavailable, notice.CannotVerify)
	}
}

// admit ends the check in the candidate's favour, unless the session has changed meanwhile.
func (k *loginCheck) admit(cleanStart bool) {
	l, c := k.link, k.candidate
	if !c.Eligible() {
		// The owner has published while the broker was being asked.
		c.Refuse(packet.NotAuthorized, notice.OtherOwner)
		return
	}
	if !cleanStart && c.StartsAnew() {
		// The session has ended while the broker was being asked.
		k.dismissSuccessor()
		k.beginTrial()
		return
	}
	l.check = nil
	if k.step == evicting || cleanStart {
		l.Close("a new login replaces it", nil)
		l.backoff.reset()
	}
	l.deviceReturned()
	firstLink := !l.session.Situation().Exists
	c.Admit(cleanStart)
	if k.successor != nil {
		l.open(k.successor.conn, &k.connack, firstLink)
	}
}

func (k *loginCheck) dismissSuccessor() {
	if k.successor != nil {
		k.link.dismiss(k.successor)
	}
	k.successor, k.evictBy = nil, time.Time{}
}
