// Package queue holds the stored messages of one direction, and delivers them with MQTT's
// handshakes. A session has two queues, toward its device and toward the broker, and both work alike.
//
// A queue lives in the store. In memory are only its bounds, its messages in flight and a short
// read-ahead.
package queue

import (
	"time"

	"github.com/mqttwall/mqttwall/internal/session/clock"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Queue is the messages in flight, and behind them those that wait, which are
// numbered from head up to tail without a gap.
type Queue struct {
	table  store.Table
	clock  *clock.Clock
	out    *outbox.Outbox
	limits Limits

	inFlight   []*InFlight
	head, tail uint64
	// Of bytes, sharedBytes are stored once for several queues.
	bytes, sharedBytes int64
	// headStored is no later than when the first waiting message was stored.
	headStored int64
	// progressed says that the above has changed since SaveProgress.
	progressed bool
	dropped    bool // since TakeDropped

	lastID  packet.ID
	freeIDs int // how many ids behind lastID are known to be free

	// inFlightMemory leaves out the messages that are on disk only.
	inFlightBytes, inFlightMemory int
	catchingUp                    bool // some messages in flight have yet to be sent on the present connection
	ahead                         readAhead
	states                        map[string]state // by topic; see PushState
}

// New returns an empty queue, whose first packet id follows lastID.
func New(table store.Table, c *clock.Clock, out *outbox.Outbox, lastID packet.ID) Queue {
	return Queue{table: table, clock: c, out: out, head: 1, tail: 1, lastID: lastID}
}

// Waiting counts the messages that are not yet in flight.
func (q *Queue) Waiting() int { return int(q.tail - q.head) }

// Len counts the messages, those in flight included.
func (q *Queue) Len() int { return q.Waiting() + len(q.inFlight) }

// Bytes returns the size of all messages.
func (q *Queue) Bytes() int64 { return q.bytes }

// OwnBytes is Bytes less what is stored once for several queues.
func (q *Queue) OwnBytes() int64 { return max(0, q.bytes-q.sharedBytes) }

// Memory returns about how many bytes of messages are in memory.
func (q *Queue) Memory() int { return q.inFlightMemory + q.ahead.bytes }

// FirstKey returns the key of the first row.
func (q *Queue) FirstKey() uint64 {
	if len(q.inFlight) > 0 {
		return q.inFlight[0].seq
	}
	return q.head
}

// NextKey returns the key that the next message gets.
func (q *Queue) NextKey() uint64 { return q.tail }

// Push stores a message, whatever the limits. It stays in memory too if it is soon to be sent.
func (q *Queue) Push(m *Message, soon bool) { q.push(m, m.row, soon) }

func (q *Queue) push(m *Message, stored []byte, soon bool) {
	delete(q.states, string(m.Topic))
	if q.Waiting() == 0 {
		q.headStored = m.stored
	}
	if soon && len(q.ahead.messages) == q.Waiting() && q.ahead.hasRoom(q.readAheadBytes()) {
		q.ahead.add(m)
	}
	q.out.Put(q.table, q.tail, stored)
	q.progressed = true
	q.tail++
	q.bytes, q.sharedBytes = q.bytes+int64(m.size), q.sharedBytes+int64(m.shared)
}

// Clear deletes every message, and returns how many there were.
func (q *Queue) Clear() int {
	n := q.Len()
	for _, f := range q.inFlight {
		q.out.Delete(q.table, f.seq)
	}
	for seq := q.head; seq < q.tail; seq++ {
		q.out.Delete(q.table, seq)
	}
	*q = Queue{
		table: q.table, clock: q.clock, out: q.out, limits: q.limits,
		head: q.tail, tail: q.tail, progressed: true, lastID: q.lastID, ahead: readAhead{load: q.ahead.load},
	}
	return n
}

// TakeLoaded gives take the first messages, as far as they are in memory, and
// deletes them. It has the next ones read.
func (q *Queue) TakeLoaded(take func(*Message)) {
	for len(q.inFlight) > 0 && q.inFlight[0].message != nil || len(q.inFlight) == 0 && q.ahead.first() != nil {
		if len(q.inFlight) == 0 {
			q.startFirst()
		}
		take(q.inFlight[0].message)
		q.Finish(q.inFlight[0])
	}
	q.fetch(true, readAheadMessages)
}

// Backlog describes a queue.
type Backlog struct {
	Messages, InFlight int
	Bytes              int64
	// Oldest is no later than when the oldest message was stored; zero if there is none.
	Oldest time.Time
}

// Backlog takes constant time.
func (q *Queue) Backlog() Backlog {
	b := Backlog{Messages: q.Len(), InFlight: len(q.inFlight), Bytes: q.bytes}
	switch {
	case len(q.inFlight) > 0 && q.inFlight[0].stored != 0:
		b.Oldest = time.UnixMilli(q.inFlight[0].stored)
	case b.Messages > 0:
		b.Oldest = time.UnixMilli(q.headStored)
	}
	return b
}
