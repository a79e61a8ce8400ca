package link

import (
	"time"
)

// An Own retires when its session goes over to a shared link. It takes what the broker has queued
// for it, and then ends the broker's session, so that nothing is left queueing there.

// maxCatchUp ends a catch-up that steady traffic would keep going for ever.
const maxCatchUp = 30 * time.Second

// CatchUp finds the moment when the broker has nothing older queued for a connection. A broker answers
// a ping behind all that its window lets it send, so fewer messages than that show an empty queue.
type CatchUp struct {
	ping uint32
	// atPing is how far the connection had come then.
	atPing Progress
	until  time.Time
}

// Progress is how far a connection has come, as a CatchUp reads it.
type Progress struct {
	PingsAnswered uint32
	// Received counts the messages at QoS 1 and 2, of which Unreleased lack a PUBREL.
	Received, Unreleased uint64
	Window               int
}

// Done reports whether that moment has come, and otherwise pings if that is due.
func (u *CatchUp) Done(now time.Time, p Progress, ping func() uint32) bool {
	switch {
	case u.ping == 0:
		u.until = now.Add(maxCatchUp)
	case p.PingsAnswered < u.ping:
		return false
	case p.Received-u.atPing.Received+u.atPing.Unreleased < uint64(max(1, p.Window)) || now.After(u.until):
		return true
	case p.Received == u.atPing.Received && p.Unreleased == u.atPing.Unreleased:
		return true // these PUBREL packets will never come
	}
	u.ping, u.atPing = ping(), p
	return false
}

// retirement is how far an Own has come with retiring.
type retirement uint8

const (
	serving retirement = iota
	// draining takes the broker's queue, and finishes the handshakes under way.
	draining
	// drained has only the clean start left.
	drained
	retired
)

// CaughtUp reports whether the link has had all that the broker had queued when this was first asked.
func (l *Own) CaughtUp() bool {
	c := l.conn
	if c != nil && c.state >= Waiting && !c.caughtUp {
		progress := Progress{PingsAnswered: c.pings.Answered, Received: c.received, Unreleased: uint64(l.receipts.Len()), Window: l.settings.Broker.DeliveryWindow}
		c.caughtUp = c.catchUp.Done(l.clock.Now(), progress, c.ping)
	}
	return c != nil && c.caughtUp
}

// Retire takes the next step, and reports whether the link is done. Its rows are then deleted.
func (l *Own) Retire() bool {
	if l.retirement == serving {
		l.retirement, l.shed = draining, false
		if l.conn != nil {
			l.conn.catchUp, l.conn.caughtUp = CatchUp{}, false
		}
	}
	if c := l.conn; l.retirement == draining && l.CaughtUp() && c.exchange == nil && l.session.ToBroker().Unanswered() == 0 && c.lastQoS0Confirmed() {
		l.retirement = drained
		l.Close("its session goes over to the shared link", nil)
	}
	// One that cannot log in has no way to end the broker's session.
	if l.dial != nil || l.check != nil || l.conn != nil || l.retirement != retired && l.mayDial(l.session.Situation()) {
		return false
	}
	l.DiscardSession()
	l.SaveRows()
	return true
}

// lastQoS0Confirmed keeps the clean start from overtaking the link's last messages.
func (c *connection) lastQoS0Confirmed() bool {
	if c.unconfirmedQoS0() && !c.pings.Pending() {
		c.ping()
	}
	return !c.unconfirmedQoS0()
}

// Stay undoes Retire.
func (l *Own) Stay() { l.retirement = serving }
