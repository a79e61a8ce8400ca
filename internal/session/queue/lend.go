package queue

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Borrower publishes a queue's messages under packet ids of its own, as a shared link does.
type Borrower interface {
	// HasRoom reports whether it takes a message at qos now.
	HasRoom(qos packet.QoS) bool
	// Borrow takes f as p, and reports whether f is to stay in flight. If not, f is deleted.
	Borrow(f *InFlight, p packet.Publish) bool
}

// Lender is the Sender for a Borrower. Of the handshakes it knows only that they have begun.
type Lender struct {
	Queue    *Queue
	Borrower Borrower
	Window   int
	Barrier  uint64
}

// Lend lends first what an earlier link has left unfinished, and then what waits.
func (l Lender) Lend() {
	q, limits := l.Queue, Sender{Queue: l.Queue, Window: l.Window}
	if q.catchingUp {
		l.catchUp()
	}
	for !q.catchingUp && q.head < l.Barrier && q.ahead.first() != nil {
		if q.dropExpired() {
			continue
		}
		if m := q.ahead.first(); m.QoS > 0 && limits.windowFull() || limits.Overtakes(m.Topic, m.QoS, m.Retain) || !l.Borrower.HasRoom(m.QoS) {
			break
		}
		l.lend(q.startFirst())
	}
	if !q.out.Frugal || q.catchingUp || !limits.windowFull() {
		q.fetch(true, min(max(2*l.Window, 64), readAheadMessages))
	}
}

func (l Lender) catchUp() {
	for _, f := range slices.Clone(l.Queue.inFlight) {
		if f.Sent() {
			continue
		}
		if f.message == nil || l.Window == 0 || !l.Borrower.HasRoom(f.qos) {
			return
		}
		l.Queue.out.Counts().Resent++
		l.Queue.Renew(f)
		l.lend(f)
	}
	l.Queue.catchingUp = false
}

func (l Lender) lend(f *InFlight) {
	q := l.Queue
	if f.message == unreadable {
		q.out.Note(notice.Unreadable)
	}
	if f.sentAt = q.clock.Now(); f.message == unreadable || !l.Borrower.Borrow(f, f.message.publish(f.sentAt, f.qos)) {
		q.Finish(f)
	}
}

// MakeWay lends what waits, and reports whether p could now bypass the queue without overtaking anything.
func (l Lender) MakeWay(p *packet.Publish) bool {
	q := l.Queue
	if q.Waiting() > 0 || q.catchingUp {
		l.Lend()
	}
	return q.Waiting() == 0 && !q.catchingUp && q.tail < l.Barrier && !(Sender{Queue: q}).Overtakes(p.Topic, 0, p.Retain)
}

// Lent returns the message with this key, if it is with the borrower.
func (q *Queue) Lent(key uint64) *InFlight {
	if i := slices.IndexFunc(q.inFlight, func(f *InFlight) bool { return f.seq == key && f.Sent() }); i >= 0 {
		return q.inFlight[i]
	}
	return nil
}
