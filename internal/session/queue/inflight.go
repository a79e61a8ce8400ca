package queue

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// MaxWindow caps what a Receive Maximum or a setting can put in flight, since
// messages in flight are in memory and in every commit.
const (
	MaxWindow      = 4096
	maxWindowBytes = 4 << 20
)

// stage is how far a message's handshake has come. The values are stored.
type stage uint8

const (
	// awaitingAck waits for PUBACK or PUBREC.
	awaitingAck     stage = 0
	awaitingPubcomp stage = 1
	// awaitingRepublish waits for a PUBCOMP that will prove nothing, and is then published again.
	awaitingRepublish stage = 2
)

// InFlight is a message whose handshake has begun.
type InFlight struct {
	// Suspect says that it was in flight when the broker hung up, and Strikes how
	// often it was found to be the cause. Both are the link's to keep, and are not stored.
	Suspect bool
	Strikes int

	seq   uint64
	id    packet.ID
	qos   packet.QoS
	stage stage
	size  int
	// shared is known once the message has been in memory.
	shared int
	// stored is when the message was, in Unix milliseconds; 0 until it has been in memory.
	stored int64

	message  *Message  // nil while it is on disk only
	sentAt   time.Time // zero until it is sent on the present connection
	fresh    bool      // it was never sent under this id
	formerID packet.ID
}

// Message returns nil while the message is on disk only.
func (f *InFlight) Message() *Message { return f.message }

// Key returns that of its row.
func (f *InFlight) Key() uint64 { return f.seq }

// QoS returns the QoS that it was sent at.
func (f *InFlight) QoS() packet.QoS { return f.qos }

// Sent reports whether it was sent on the present connection.
func (f *InFlight) Sent() bool { return !f.sentAt.IsZero() }

// FormerID returns the packet id that it had before Renew, or 0.
func (f *InFlight) FormerID() packet.ID { return f.formerID }

// InFlight returns the messages in flight, oldest first. The slice is the queue's own.
func (q *Queue) InFlight() []*InFlight { return q.inFlight }

// startFirst puts the first waiting message in flight, as yet without an id.
func (q *Queue) startFirst() *InFlight {
	m := q.ahead.pop()
	q.states = nil
	f := &InFlight{seq: q.head, qos: m.QoS, size: m.size, fresh: true}
	q.setMessage(f, m)
	q.head++
	if next := q.ahead.first(); next != nil {
		q.headStored = max(q.headStored, next.stored)
	}
	q.inFlight = append(q.inFlight, f)
	q.inFlightBytes += f.size
	q.progressed = true
	return f
}

// setMessage keeps a message in flight in memory, or with nil lets it leave.
func (q *Queue) setMessage(f *InFlight, m *Message) {
	q.inFlightMemory += m.memory() - f.message.memory()
	if f.message = m; m != nil {
		f.stored, f.shared = m.stored, m.shared
	}
}

// needsMessage reports whether f is to be sent, and must be read for that.
func (f *InFlight) needsMessage() bool { return f.message == nil && !f.Sent() }

// markSent records the id and the QoS that a message goes out with.
func (q *Queue) markSent(f *InFlight, id packet.ID, qos packet.QoS) {
	q.progressed = q.progressed || f.fresh || f.qos != qos
	f.id, f.qos, f.fresh, f.sentAt = id, qos, false, q.clock.Now()
}

func (q *Queue) setStage(f *InFlight, next stage) {
	f.stage, q.progressed = next, true
}

// Renew has a message published afresh, under another id.
func (q *Queue) Renew(f *InFlight) {
	f.formerID, f.id, f.fresh = f.id, 0, true
	q.setStage(f, awaitingAck)
}

// RepublishAfterPubcomp is for a receiver that has lost its session: it answers
// PUBCOMP for messages that it never delivered.
func (q *Queue) RepublishAfterPubcomp() {
	for _, f := range q.inFlight {
		if f.stage == awaitingPubcomp {
			q.setStage(f, awaitingRepublish)
		}
	}
}

// Finish deletes a message that is in flight.
func (q *Queue) Finish(f *InFlight) {
	switch i := slices.Index(q.inFlight, f); {
	case len(q.inFlight) == 1:
		q.inFlight = nil
	case i == 0:
		q.inFlight[0] = nil
		q.inFlight = q.inFlight[1:]
	default:
		q.inFlight = slices.Delete(q.inFlight, i, i+1)
	}
	q.inFlightBytes -= f.size
	q.inFlightMemory -= f.message.memory()
	q.bytes, q.sharedBytes = q.bytes-int64(f.size), max(0, q.sharedBytes-int64(f.shared))
	if q.Len() == 0 {
		q.bytes, q.sharedBytes = 0, 0 // the size of an unreadable message was never taken off
	}
	q.out.Delete(q.table, f.seq)
	q.progressed = true
}

// sentUnder returns the message with that id, if it was ever sent under it.
func (q *Queue) sentUnder(id packet.ID) *InFlight {
	for _, f := range q.inFlight {
		if f.id == id && !f.fresh {
			return f
		}
	}
	return nil
}

// OldestSent returns when the packet was sent that has waited longest for its answer, or zero.
func (q *Queue) OldestSent() time.Time {
	if len(q.inFlight) == 0 {
		return time.Time{}
	}
	if !q.catchingUp {
		return q.inFlight[0].sentAt
	}
	var oldest time.Time
	for _, f := range q.inFlight {
		oldest = clock.Earliest(oldest, f.sentAt)
	}
	return oldest
}

// Unanswered counts the messages that were sent on the present connection and are not finished.
func (q *Queue) Unanswered() int {
	if !q.catchingUp {
		return len(q.inFlight)
	}
	n := 0
	for _, f := range q.inFlight {
		if f.Sent() {
			n++
		}
	}
	return n
}

// SendAgain has all that is in flight sent again on the live connection, which only 3.x allows.
func (q *Queue) SendAgain() {
	for _, f := range q.inFlight {
		f.sentAt = time.Time{}
	}
	q.catchingUp = true
}

// Disconnected forgets what was sent on a connection, and lets the messages leave memory.
func (q *Queue) Disconnected() {
	for _, f := range q.inFlight {
		q.setMessage(f, nil)
		f.sentAt = time.Time{}
	}
	q.catchingUp = len(q.inFlight) > 0
	q.ahead.forget()
}
