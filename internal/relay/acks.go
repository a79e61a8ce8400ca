package relay

import (
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// owedAck is a PUBACK or PUBREC that the sender of a message has yet to get.
type owedAck struct {
	id   packet.ID
	kind packet.Type
	code packet.Code
	own  bool // mqttwall gives it, because the message was withheld
}

// ackQueue lists one sender's owed acknowledgements in the order of its messages, which is the
// order they must arrive in (MQTT-4.6.0-2, MQTT-4.6.0-3).
type ackQueue struct {
	list []owedAck
	head int
}

const (
	// maxOwed bounds the search that a peer can cause with each 4-byte acknowledgement. Past it
	// the oldest message is no longer waited for: its answer still passes, in any order.
	maxOwed = 1024
	// maxIdleOwed bounds the room that an empty queue keeps.
	maxIdleOwed = 128
)

func (q *ackQueue) pending() []owedAck { return q.list[q.head:] }

// expect notes a message that was forwarded.
func (q *ackQueue) expect(p *packet.Publish) {
	if p.Dup && q.find(p.ID) >= 0 {
		return // the receiver may answer both copies at once
	}
	kind := packet.PUBACK
	if p.QoS == 2 {
		kind = packet.PUBREC
	}
	q.push(owedAck{id: p.ID, kind: kind})
}

func (q *ackQueue) push(ack owedAck) {
	if len(q.pending()) >= maxOwed {
		q.dropHead()
	}
	if len(q.list) == cap(q.list) && q.head >= len(q.list)/2 {
		q.list, q.head = q.list[:copy(q.list, q.pending())], 0
	}
	q.list = append(q.list, ack)
}

func (q *ackQueue) dropHead() {
	if q.head++; q.head < len(q.list) {
		return
	}
	q.list, q.head = q.list[:0], 0
	if cap(q.list) > maxIdleOwed {
		q.list = nil
	}
}

func (q *ackQueue) find(id packet.ID) int {
	return slices.IndexFunc(q.pending(), func(a owedAck) bool { return a.id == id && !a.own })
}

// settle notes the receiver's answer to a message. If that overtakes answers of the other kind, it
// returns the own acknowledgements of its kind that waited only for those, and must go ahead of it.
func (q *ackQueue) settle(id packet.ID) (overtaken []owedAck) {
	at := q.find(id)
	if at == 0 {
		q.dropHead()
	}
	if at <= 0 {
		return nil
	}
	pending := q.pending()
	kind, kept, blocked := pending[at].kind, pending[:0], false
	for _, ack := range pending[:at] {
		blocked = blocked || ack.kind == kind && !ack.own
		if ack.kind == kind && !blocked {
			overtaken = append(overtaken, ack)
		} else {
			kept = append(kept, ack)
		}
	}
	kept = append(kept, pending[at+1:]...)
	q.list = q.list[:q.head+len(kept)]
	return overtaken
}

// popDue returns an own acknowledgement that has no other before it.
func (q *ackQueue) popDue() (ack owedAck, due bool) {
	if pending := q.pending(); len(pending) > 0 && pending[0].own {
		ack, due = pending[0], true
		q.dropHead()
	}
	return ack, due
}
