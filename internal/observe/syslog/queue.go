package syslog

import "time"

// queue keeps messages, oldest first, until they count as delivered.
type queue struct {
	limit    int
	messages []message
	size     int
	written  int // how many of the messages the present connection has taken
}

type message struct {
	text    []byte
	written time.Time
}

// push reports whether there was room. Routine messages get only the first half of it, so that
// they cannot crowd out a violation.
func (q *queue) push(text []byte, routine bool) bool {
	limit := q.limit
	if routine {
		limit /= 2
	}
	if q.size+len(text) > limit {
		return false
	}
	q.messages, q.size = append(q.messages, message{text: text}), q.size+len(text)
	return true
}

// next returns the oldest message that is not written, or nil.
func (q *queue) next() []byte {
	if q.unwritten() == 0 {
		return nil
	}
	return q.messages[q.written].text
}

func (q *queue) unwritten() int { return len(q.messages) - q.written }

func (q *queue) markWritten(now time.Time) {
	q.messages[q.written].written = now
	q.written++
}

// forget removes the messages that were written before a time, and reports whether there were any.
func (q *queue) forget(before time.Time) (some bool) {
	for ; q.written > 0 && q.messages[0].written.Before(before); some = true {
		q.size -= len(q.messages[0].text)
		q.messages[0] = message{}
		q.messages, q.written = q.messages[1:], q.written-1
	}
	return some
}

// rewind has all that is left written again.
func (q *queue) rewind() { q.written = 0 }
