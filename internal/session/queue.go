package session

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// How much of a queue is in memory, beside its flights.
const (
	readAheadMessages = 1024
	readAheadBytes    = 256 << 10
	// A queue that is read only to be trimmed takes less.
	trimAheadMessages = 32
)

// stage is how far a message's handshake has come. The values are stored.
type stage uint8

const (
	// published waits for PUBACK or PUBREC.
	published stage = 0
	// released waits for PUBCOMP.
	released stage = 1
	// doubtful waits for a PUBCOMP that will prove nothing, and is then published again.
	doubtful stage = 2
)

// flight is a message that has a packet id.
type flight struct {
	seq   uint64
	id    packet.ID
	qos   packet.QoS
	stage stage
	size  int

	message  *Message  // nil while it is on disk only
	sentAt   time.Time // zero until it is sent on the present connection
	fresh    bool      // it was never sent under this id
	suspect  bool      // it was in flight when the broker hung up
	strikes  int
	formerID packet.ID
}

// queue is the messages of one direction: the flights, and behind them those
// that wait, which are numbered from head up to tail without a gap.
type queue struct {
	table      store.Table
	flights    []*flight
	head, tail uint64
	bytes      int64
	// headStored is no later than when the first waiting message was stored.
	headStored int64

	lastID  packet.ID
	freeIDs int // how many ids behind lastID are known to be free

	flightBytes int
	catchingUp  bool       // some flights have yet to be sent on the present connection
	ahead       []*Message // the first waiting messages
	aheadBytes  int
	load        *pendingLoad
}

type pendingLoad struct{ from, tail uint64 }

func newQueue(table store.Table) queue {
	return queue{table: table, head: 1, tail: 1}
}

func (q *queue) waiting() int { return int(q.tail - q.head) }
func (q *queue) count() int   { return q.waiting() + len(q.flights) }

// push stores a message. It stays in memory too if it is soon to be sent.
func (q *queue) push(o *outbox, m *Message, soon bool) {
	if q.waiting() == 0 {
		q.headStored = m.stored
	}
	if soon && len(q.ahead) == q.waiting() && (len(q.ahead) == 0 || q.roomAhead()) {
		q.keepAhead(m)
	}
	o.put(q.table, q.tail, m.row)
	o.progressChanged = true
	q.tail++
	q.bytes += int64(len(m.row))
}

func (q *queue) roomAhead() bool {
	return len(q.ahead) < readAheadMessages && q.aheadBytes < readAheadBytes
}

func (q *queue) keepAhead(m *Message) {
	q.ahead = append(q.ahead, m)
	q.aheadBytes += len(m.row)
}

// first returns the first waiting message, if it is in memory.
func (q *queue) first() *Message {
	if len(q.ahead) == 0 {
		return nil
	}
	return q.ahead[0]
}

// launch makes the first waiting message a flight, as yet without an id.
func (q *queue) launch(o *outbox) *flight {
	m := q.ahead[0]
	f := &flight{seq: q.head, qos: m.QoS, size: len(m.row), message: m, fresh: true}
	q.ahead[0] = nil
	q.ahead = q.ahead[1:]
	q.aheadBytes -= f.size
	q.head++
	if len(q.ahead) > 0 {
		q.headStored = max(q.headStored, q.ahead[0].stored)
	} else {
		q.ahead = nil
	}
	q.flights = append(q.flights, f)
	q.flightBytes += f.size
	o.progressChanged = true
	return f
}

// land deletes a flight's message.
func (q *queue) land(o *outbox, f *flight) {
	switch i := slices.Index(q.flights, f); {
	case len(q.flights) == 1:
		q.flights = nil
	case i == 0:
		q.flights[0] = nil
		q.flights = q.flights[1:]
	default:
		q.flights = slices.Delete(q.flights, i, i+1)
	}
	q.flightBytes -= f.size
	q.bytes -= int64(f.size)
	if q.count() == 0 {
		q.bytes = 0 // the size of an unreadable message was never taken off
	}
	o.delete(q.table, f.seq)
	o.progressChanged = true
}

// clear deletes every message, and returns how many there were.
func (q *queue) clear(o *outbox) int {
	n := q.count()
	for _, f := range q.flights {
		o.delete(q.table, f.seq)
	}
	for seq := q.head; seq < q.tail; seq++ {
		o.delete(q.table, seq)
	}
	*q = queue{table: q.table, head: q.tail, tail: q.tail, lastID: q.lastID, load: q.load}
	o.progressChanged = true
	return n
}

// sentFlight returns the flight with that id, if it was ever sent under it.
func (q *queue) sentFlight(id packet.ID) *flight {
	for _, f := range q.flights {
		if f.id == id && !f.fresh {
			return f
		}
	}
	return nil
}

// disconnect forgets what was sent on a connection, and lets the messages leave memory.
func (q *queue) disconnect() {
	for _, f := range q.flights {
		f.message, f.sentAt = nil, time.Time{}
	}
	q.catchingUp = len(q.flights) > 0
	q.ahead, q.aheadBytes = nil, 0
}

// fetch asks for the flights' messages if withFlights, and then for up to n that wait.
func (q *queue) fetch(o *outbox, withFlights bool, n int) {
	if q.load != nil {
		return
	}
	from := q.head + uint64(len(q.ahead))
	wanted := from < q.tail && len(q.ahead) <= n/2 && q.aheadBytes <= readAheadBytes/2
	if withFlights && q.catchingUp {
		if i := slices.IndexFunc(q.flights, func(f *flight) bool { return f.message == nil }); i >= 0 {
			from, wanted = q.flights[i].seq, true
		}
	}
	if wanted {
		q.load = &pendingLoad{from: from, tail: q.tail}
		o.do(Load{store.Range{Table: q.table, From: from, MaxEntries: n, MaxBytes: readAheadBytes}})
	}
}

// Loaded answers a Load.
func (s *Session) Loaded(table store.Table, rows []store.Entry) {
	q := s.queue(table)
	load := q.load
	q.load = nil
	end := load.tail // rows speak for every number from load.from up to end
	if len(rows) > 0 {
		end = min(end, rows[len(rows)-1].Key+1)
	}
	find := func(seq uint64) *Message {
		for len(rows) > 0 && rows[0].Key < seq {
			rows = rows[1:]
		}
		if len(rows) > 0 && rows[0].Key == seq {
			if m, err := DecodeMessage(rows[0].Value); err == nil {
				return m
			}
		}
		return unreadable
	}
	for _, f := range q.flights {
		if f.message == nil && f.seq >= load.from && f.seq < end {
			f.message = find(f.seq)
		}
	}
	for seq := q.head + uint64(len(q.ahead)); seq >= load.from && seq < end && len(q.ahead) < 2*readAheadMessages; seq++ {
		q.keepAhead(find(seq))
	}
	if m := q.first(); m != nil {
		q.headStored = max(q.headStored, m.stored)
	}
}
