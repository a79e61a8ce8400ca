package link

import (
	"cmp"
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// linkWait bounds each wait of a login check for the link: for the answer to a ping, and for the
// end of a connection that is being replaced.
const linkWait = time.Second

// loginCheck asks the broker whether it accepts a candidate's login.
//
// The plain way to ask is the trial: to log in under the real client id, and to keep that connection
// as the link. But some brokers evict the link for such a CONNECT even if they refuse it, so that
// anyone could knock a session off the broker with a wrong password. Hence the steps:
//
//	step       the broker             what follows
//	screening  accepts                the stored credentials resume at once; all else goes to the trial
//	           refuses or hangs up    the stored credentials go to the trial; new ones to the control
//	control    accepts                screening works: a refusal stands, and a hang-up is retested
//	           refuses or hangs up    screening proves nothing, so the trial decides
//	retest     accepts                the trial
//	           refuses or hangs up    the candidate is refused
//	trial      accepts                the candidate is admitted, and its connection replaces the link
//	           refuses                the candidate is refused
//
// A session whose link is down, or whose broker cannot screen, begins with the trial. If the broker
// cannot be reached, is busy, or hangs up on the trial, nothing is known of the credentials, and
// decideOffline has the last word.
//
// A candidate that gets the upstream's login has been verified by mqttwall, so it is never screened.
// If the link is up with that login, the broker is not asked at all.
type loginCheck struct {
	link      *Own
	candidate Candidate
	step      step
	// keepAlive is the candidate's, once the broker has refused the link's own.
	keepAlive uint16

	// sideRefusal is set if the broker has refused the candidate in screening, and not merely hung up.
	sideRefusal *Refusal
	// lostLink says that the broker has closed the link during a login under the side id.
	lostLink bool
	// evicts says that the trial is next, or under way.
	evicts bool
	// marked says that this login check has set Record.MaybeCleanStarted.
	marked bool

	// While then is set, the login check waits for the link: until it has answered ping, or has
	// ended, or waitUntil has come. A ping of 0 is never answered.
	then      func()
	ping      uint32
	waitUntil time.Time

	successor *dial // the accepted connection that becomes the link
	connack   packet.Connack
}

type step uint8

const (
	// screening tries the candidate's login under a side id.
	screening step = iota
	// control tries the stored login there, to learn whether screening works at all.
	control
	// retest repeats a screening that was hung up on, as the broker may only have been full.
	retest
	// trial tries the candidate's login under the real client id.
	trial
)

// CheckLogin implements Link.
func (l *Own) CheckLogin(c Candidate) {
	k := l.check
	switch {
	case k == nil:
		if l.ResumeOffline(c); l.session.Candidate() != nil {
			l.check = &loginCheck{link: l, candidate: c}
			l.check.begin()
		}
	case k.then != nil && (l.conn == nil || k.ping > 0 && l.conn.pings.Answered >= k.ping || l.clock.Due(k.waitUntil)):
		then := k.then
		k.then, k.waitUntil = nil, time.Time{}
		then()
	}
}

// ResumeOffline implements Link.
func (l *Own) ResumeOffline(c Candidate) {
	if k := (loginCheck{link: l, candidate: c}); l.absence.silent && l.conn == nil && k.mayResumeOffline() {
		k.resumeOffline()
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
	// A refused trial may still evict the link, and that is no message's fault.
	if k.step == trial && l.conn != nil {
		l.conn.contestedUntil = l.clock.In(l.settings.Broker.AckTimeout)
		if l.conn.holdsFor(k) && l.session.ToBroker().Waiting() > 0 {
			l.conn.survivalPing = l.conn.ping()
		}
	}
}

// FirstLogins are the steps of a login check for a session that runs on another node. Screening
// and Control are nil where the broker cannot screen.
type FirstLogins struct{ Screening, Control, Trial *outbox.Dial }

// FirstLogins returns what the broker is asked before another node is asked for the session, or
// nil if the candidate needs nothing. It changes nothing, and makes no clean start: the whole login
// check follows once the session is here.
func (l *Own) FirstLogins(c Candidate) *FirstLogins {
	if l.login == nil || c.Known() || c.Login().AsUpstream || l.settings.NoUpstream {
		return nil
	}
	dial := func(login *Login, clientID string, purpose purpose) *outbox.Dial {
		d := &outbox.Dial{Extra: true, ForClient: true, Screening: purpose == forScreening, AsUpstream: login.AsUpstream}
		d.Connect = login.connect(clientID, purpose, l.keepAlive(), &l.settings)
		d.Client, _ = l.session.Owner()
		_, d.Origin = c.Identity()
		return d
	}
	first := &FirstLogins{Trial: dial(c.Login(), l.clientID, forLink)}
	if l.screens() {
		first.Screening, first.Control = dial(c.Login(), c.SideID(), forScreening), dial(l.login, c.SideID(), forScreening)
	}
	return first
}

// screens reports whether the broker can be asked under a side id.
func (l *Own) screens() bool {
	return !l.settings.Broker.SkipScreening && !l.record.Get().SkipScreening
}

func (k *loginCheck) begin() {
	switch l, c := k.link, k.candidate; {
	case l.conn != nil && c.Login().AsUpstream && c.Known() && !c.StartsAnew():
		k.admit(false)
	// With the link down there is nothing to protect, and a broker that allows a user one
	// connection would discard its queue for a login under a side id.
	case l.conn != nil && l.screens() && !c.Login().AsUpstream:
		// That would also end the QoS 2 exchanges that such a broker is trusted to keep.
		if k.marked = l.settings.Broker.KeepsState && !l.record.Get().MaybeCleanStarted; k.marked {
			l.record.Edit().MaybeCleanStarted = true
		}
		k.take(screening)
	default:
		k.beginTrial()
	}
}

// take dials for a step.
func (k *loginCheck) take(next step) {
	l, c := k.link, k.candidate
	switch k.step = next; {
	case next == control:
		l.startDial(forScreening, l.login, k)
	case next != trial:
		l.startDial(forScreening, c.Login(), k)
	case !c.Eligible():
		c.StandBack()
	case c.StartsAnew():
		l.startDial(forCleanStart, c.Login(), k)
	default:
		l.startDial(forLink, c.Login(), k)
	}
}

// beginTrial first lets the link's last QoS 0 messages arrive, as some brokers
// serve a new CONNECT ahead of what waits on the connection that it evicts.
func (k *loginCheck) beginTrial() {
	k.evicts = true
	if conn := k.link.conn; conn != nil && conn.unconfirmedQoS0() {
		k.afterPing(func() { k.take(trial) })
	} else {
		k.take(trial)
	}
}

func (k *loginCheck) afterPing(then func()) {
	k.then, k.ping, k.waitUntil = then, k.link.conn.ping(), k.link.clock.In(linkWait)
}

// answered takes the broker's answer to the present step. connack is nil if it sent none.
func (k *loginCheck) answered(d *dial, answer protocol.Answer, connack *packet.Connack) {
	if answer == protocol.Accepted {
		k.accepted(d, connack)
		return
	}
	l, c, refusal := k.link, k.candidate, RefusalFor(answer, connack)
	switch hungUp := answer == protocol.HungUp; {
	case answer == protocol.NotAsked || answer == protocol.Redirected:
		c.Refuse(refusal)
	case answer != protocol.Refused && (!hungUp || k.step == trial):
		k.decideOffline(refusal)
	case k.refusesKeepAlive(d, refusal):
		k.keepAlive = c.KeepAlive()
		k.take(k.step)
	case k.step == screening:
		if !hungUp {
			k.sideRefusal = &refusal
		}
		if c.Known() {
			k.beginTrial() // the broker has revoked them, or ties them to the client id
		} else {
			k.take(control)
		}
	case k.step == control && hungUp && k.sideRefusal != nil:
		c.Refuse(*k.sideRefusal)
	case k.step == control:
		k.beginTrial()
	case hungUp:
		c.Refuse(Refusal{Code: packet.NotAuthorized, Cause: notice.LoginRefused})
	default:
		c.Refuse(refusal)
		// A wrong guess costs the owner nothing. But stored credentials that are refused have
		// been revoked, so the session forgets them and closes its device and its link.
		if k.step == trial && c.Known() {
			l.session.LoginRefused()
		}
	}
}

// refusesKeepAlive reports whether the candidate's shorter keep-alive is worth a try. A 3.x broker
// cannot name its limit, and mosquitto answers a longer one with "identifier rejected".
func (k *loginCheck) refusesKeepAlive(d *dial, refusal Refusal) bool {
	own := time.Duration(k.candidate.KeepAlive()) * time.Second
	return refusal.Code == packet.ClientIdentifierNotValid && d.dialect.version != packet.V5 && k.keepAlive == 0 && own > 0 && own < k.link.keepAlive()
}

func (k *loginCheck) accepted(d *dial, connack *packet.Connack) {
	l := k.link
	switch {
	case k.step == trial:
		k.trialAccepted(d, connack)
	case l.conn != nil:
		// Where a user may have one connection, even a login under a side id evicts the link.
		k.afterPing(k.sideLoginAccepted)
	default:
		k.sideLoginAccepted()
	}
}

// linkLost says that the broker has closed the link.
func (k *loginCheck) linkLost() { k.lostLink = k.lostLink || k.step != trial }

func (k *loginCheck) sideLoginAccepted() {
	l := k.link
	if k.lostLink {
		l.lostToScreening = true
	} else if k.marked && l.conn != nil && l.conn.pings.Answered >= k.ping {
		l.record.Edit().MaybeCleanStarted = false // the link has outlived the login
	}
	switch c := k.candidate; {
	case k.step == control && k.sideRefusal != nil:
		c.Refuse(*k.sideRefusal)
	case k.step == control:
		k.take(retest)
	case c.Known() && !c.StartsAnew() && !k.lostLink:
		k.admit(false)
	default:
		k.beginTrial()
	}
}

func (l *Own) stopScreening(cause *notice.Cause) {
	if l.screens() {
		l.record.Edit().SkipScreening = true
		l.out.Note(cause)
	}
}

func (k *loginCheck) trialAccepted(d *dial, connack *packet.Connack) {
	l := k.link
	if k.sideRefusal != nil {
		l.stopScreening(notice.NoScreening)
	}
	l.rememberBroker(connack)
	if d.purpose == forCleanStart {
		k.admit(true)
		return
	}
	k.successor = d
	k.connack = packet.Connack{SessionPresent: connack.SessionPresent, Properties: connack.Properties.Without()}
	// The old connection is read to its end: a broker without a queue never repeats what it sent there.
	k.then, k.ping, k.waitUntil = func() { k.admit(false) }, 0, l.clock.In(linkWait)
}

// mayResumeOffline holds only for the stored credentials, only to resume, and only for
// OfflineResume from when the broker could last be asked. A client that mqttwall has verified has no such limit.
func (k *loginCheck) mayResumeOffline() bool {
	l, c, record := k.link, k.candidate, k.link.record.Get()
	allowed := l.settings.OfflineResume
	since := record.OutageSince
	if l.conn != nil {
		since = record.UnverifiedSince
	}
	recent := allowed > 0 && !l.clock.Due(clock.After(since, allowed)) || c.Login().AsUpstream
	// The broker has just refused these credentials in screening, and only a live link outweighs that.
	justRefused := k.sideRefusal != nil && l.conn == nil
	return l.session.Situation().Exists && recent && !justRefused && c.Known() && !c.StartsAnew()
}

// decideOffline is for a candidate that the broker cannot be asked about.
func (k *loginCheck) decideOffline(otherwise Refusal) {
	if k.mayResumeOffline() {
		k.resumeOffline()
	} else {
		k.candidate.Refuse(otherwise)
	}
}

func (k *loginCheck) resumeOffline() {
	l := k.link
	if !k.mayAdmit(false) {
		return
	}
	if l.record.Get().UnverifiedSince.IsZero() {
		l.record.Edit().UnverifiedSince = l.clock.Now()
	}
	l.out.Note(notice.OfflineResume)
	l.check = nil
	l.deviceReturned()
	k.candidate.Admit(false)
}

// mayAdmit looks at the candidate once more, as the session may have changed while the broker was
// being asked. If it reports false, it has dealt with the candidate.
func (k *loginCheck) mayAdmit(cleanStart bool) bool {
	c := k.candidate
	switch unsupported := c.Unsupported(k.link.record.Get().BrokerProperties); {
	case unsupported != nil:
		c.Refuse(*unsupported)
	case !c.Eligible():
		c.StandBack()
	case !cleanStart && c.StartsAnew():
		k.dismissSuccessor()
		k.beginTrial()
	default:
		return true
	}
	return false
}

// admit ends the login check for a candidate that the broker has accepted.
func (k *loginCheck) admit(cleanStart bool) {
	l := k.link
	replaceLink := func() {
		l.Close("a new login replaces it", nil)
		l.backoff.Reset()
	}
	if cleanStart && k.candidate.Displace() {
		replaceLink() // the trial has evicted it
		k.candidate.StandBack()
		return
	}
	if !k.mayAdmit(cleanStart) {
		return
	}
	if l.check = nil; k.step == trial {
		replaceLink()
	}
	if record := l.record.Get(); !record.UnverifiedSince.IsZero() || k.keepAlive > 0 {
		edited := l.record.Edit()
		edited.UnverifiedSince, edited.KeepAlive = time.Time{}, cmp.Or(k.keepAlive, record.KeepAlive)
	}
	l.deviceReturned()
	l.absence = absence{} // the device announces itself to a broker that is there
	firstLink := !l.session.Situation().Exists
	k.candidate.Admit(cleanStart)
	if k.successor != nil {
		l.open(k.successor, &k.connack, firstLink)
		l.conn.afterEviction = k.lostLink
	}
}

func (k *loginCheck) dismissSuccessor() {
	if k.successor != nil {
		k.link.dismiss(k.successor)
	}
	k.successor = nil
}
