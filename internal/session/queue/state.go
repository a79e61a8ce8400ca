package queue

// maxStates is for how many topics a queue remembers where their latest value waits.
const maxStates = 256

// state is a waiting message that a later one on its topic may replace.
type state struct {
	key  uint64
	size int
}

// ReplaceState puts m in the place of the message that PushState has queued for its topic, and
// reports whether it could. It cannot once another message on that topic has followed, such as a
// will, nor once the queue is being read.
func (q *Queue) ReplaceState(m *Message) bool {
	old, found := q.states[string(m.Topic)]
	if !found || q.ahead.load != nil || old.key < q.head+uint64(len(q.ahead.messages)) {
		return false
	}
	q.out.Put(q.table, old.key, m.row)
	q.bytes += int64(len(m.row) - old.size)
	q.states[string(m.Topic)], q.progressed = state{old.key, len(m.row)}, true
	return true
}

// PushState is Push for a message of which only the latest on each topic matters.
func (q *Queue) PushState(m *Message) {
	q.Push(m, false)
	if q.states == nil {
		q.states = map[string]state{}
	}
	if len(q.states) < maxStates {
		q.states[string(m.Topic)] = state{q.tail - 1, len(m.row)}
	}
}
