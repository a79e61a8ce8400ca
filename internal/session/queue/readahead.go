package queue

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	// One read of the store brings at most this much.
	readAheadMessages = 1024
	maxReadAheadBytes = 256 << 10
	// A queue that is read only to be trimmed takes less, unless it is being flooded.
	trimAheadMessages = 32

	// MaxReadAhead is how many waiting messages can be in memory.
	MaxReadAhead = 2 * readAheadMessages
)

// readAhead is the first waiting messages, which are in memory.
type readAhead struct {
	messages []*Message
	bytes    int
	load     *pendingLoad
	toTrim   int // how many were last read only to be dropped
}

type pendingLoad struct{ from, tail uint64 }

func (a *readAhead) hasRoom(maxBytes int) bool {
	return len(a.messages) == 0 || len(a.messages) < readAheadMessages && a.bytes < maxBytes
}

func (a *readAhead) add(m *Message) {
	a.messages = append(a.messages, m)
	a.bytes += m.memory()
}

// first returns the first waiting message, if it is in memory.
func (a *readAhead) first() *Message {
	if len(a.messages) == 0 {
		return nil
	}
	return a.messages[0]
}

func (a *readAhead) pop() *Message {
	m := a.messages[0]
	a.messages[0] = nil
	if a.messages = a.messages[1:]; len(a.messages) == 0 {
		a.messages = nil
	}
	a.bytes -= m.memory()
	return m
}

func (a *readAhead) forget() { a.messages, a.bytes = nil, 0 }

func (q *Queue) readAheadBytes() int { return q.out.Allowance(maxReadAheadBytes) }

// Economise is for a queue that cannot be sent at present. If the node is short of memory, what was
// read ahead leaves it, and is read again when it is needed.
func (q *Queue) Economise() {
	if q.out.Frugal && q.ahead.bytes > q.readAheadBytes() {
		q.ahead.forget()
	}
}

// ReadAhead counts the waiting messages that are in memory.
func (q *Queue) ReadAhead() int { return len(q.ahead.messages) }

// Loading reports whether a Load is unanswered.
func (q *Queue) Loading() bool { return q.ahead.load != nil }

// fetch asks for the messages in flight if withInFlight, and then for up to n that wait.
func (q *Queue) fetch(withInFlight bool, n int) {
	a := &q.ahead
	if a.load != nil {
		return
	}
	from := q.head + uint64(len(a.messages))
	wanted := from < q.tail && len(a.messages) <= n/2 && a.bytes <= q.readAheadBytes()/2
	if withInFlight && q.catchingUp {
		if i := slices.IndexFunc(q.inFlight, (*InFlight).needsMessage); i >= 0 {
			from, wanted = q.inFlight[i].seq, true
		}
	}
	if wanted {
		a.load = &pendingLoad{from: from, tail: q.tail}
		q.out.Do(outbox.Load{Rows: store.Range{Table: q.table, From: from, MaxEntries: n, MaxBytes: q.readAheadBytes()}})
	}
}

// Loaded answers a Load.
func (q *Queue) Loaded(rows []store.Entry) {
	a := &q.ahead
	load := a.load
	a.load = nil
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
	for _, f := range q.inFlight {
		if f.needsMessage() && f.seq >= load.from && f.seq < end {
			q.setMessage(f, find(f.seq))
		}
	}
	for seq := q.head + uint64(len(a.messages)); seq >= load.from && seq < end && len(a.messages) < MaxReadAhead; seq++ {
		a.add(find(seq))
	}
	if m := a.first(); m != nil {
		q.headStored = max(q.headStored, m.stored)
	}
}
