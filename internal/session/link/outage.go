package link

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/protocol"
)

// absence is what a link has seen of the broker's being away, since the session was last told.
//
// A device that connects directly learns of a restart by losing its connection, and announces
// itself again. A held one has to be disconnected for that. But a break that mqttwall or one
// message has caused must not count, or the announcement would cause the next.
type absence struct {
	// outage says that a dial failed, or that the broker said it was shutting down.
	outage bool
	// closedByBroker says that the broker ended a connection, and no packet of the link's is known
	// to be the cause. If it then lacked the session, or the upstream's other links were lost too,
	// that was a restart too quick for any dial to fail.
	closedByBroker, sessionLost, lostTogether bool
	// whileSending says that some packet of the link's could have been the cause all the same.
	whileSending bool
	// afterTopic is the topic of a QoS 0 message that alone could have been.
	afterTopic string
	// silent says that the broker left the last packet unanswered, so that asking it takes long.
	silent bool
	// wrongVersion says that the broker's refusal of the link's version has been audited.
	wrongVersion bool
}

// trackOutage follows each dial. The start of an outage is stored, as a restart must not move it.
func (l *Own) trackOutage(answer protocol.Answer) {
	if answer == protocol.NotAsked {
		return
	}
	outage := answer.Outage() && l.conn == nil
	l.absence.silent = outage && answer == protocol.Silent
	switch record := l.record.Get(); {
	case !l.session.Situation().Exists:
	case outage && record.OutageSince.IsZero():
		l.record.Edit().OutageSince = l.clock.Now()
	case !outage && !record.OutageSince.IsZero():
		l.record.Edit().OutageSince, l.absence.outage = time.Time{}, true
	}
}

// reportOutage tells the session of an outage, once the connection has shown that none of the
// link's own packets was what ended the last one.
func (c *connection) reportOutage() {
	l := c.link
	if l.absence == (absence{}) || c.state != Up || !c.pinged() || c.suspectFirst() || c.exchange != nil || l.session.Requests().First() != nil {
		return
	}
	a := l.absence
	l.absence = absence{}
	l.judgeFirstHangUp(a)
	stateKept := l.settings.Broker.KeepsState && !a.sessionLost
	quickRestart := a.closedByBroker && (a.sessionLost || a.lostTogether)
	if !stateKept && (a.outage || quickRestart && l.restarts.plausible(a.whileSending, l.clock.Now())) {
		l.session.OutageEnded()
	}
}

// restarts stops believing in quick restarts that keep following the link's own packets. That ends
// the loop of an announcement which the broker hangs up on, and which cannot be traced.
type restarts struct {
	inARow int
	last   time.Time
}

func (r *restarts) plausible(whileSending bool, now time.Time) bool {
	const span, maxInARow = time.Minute, 3
	if !whileSending || now.Sub(r.last) > span {
		r.inARow = 0
	}
	r.inARow, r.last = r.inARow+1, now
	return r.inARow <= maxInARow
}
