package queue

import (
	"math"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// NextID returns a packet id that neither a message in flight nor taken has (MQTT-2.3.1-2).
// Ids are used in turn, so that a late acknowledgement meets no new message.
func (q *Queue) NextID(taken packet.ID) packet.ID {
	const ids = math.MaxUint16
	for {
		q.lastID = q.lastID%ids + 1
		if q.freeIDs == 0 {
			q.freeIDs = ids - int(q.lastID) + 1
			for _, f := range q.inFlight {
				if f.id >= q.lastID {
					q.freeIDs = min(q.freeIDs, int(f.id-q.lastID))
				}
			}
			if q.freeIDs == 0 {
				continue
			}
		}
		q.freeIDs--
		if q.lastID != taken {
			return q.lastID
		}
	}
}

// LowestID returns the lowest packet id that no message in flight has, and that is not among taken.
func (q *Queue) LowestID(taken ...packet.ID) packet.ID {
	used := make([]bool, len(q.inFlight)+len(taken)+2)
	use := func(id packet.ID) {
		if int(id) < len(used) {
			used[id] = true
		}
	}
	for _, f := range q.inFlight {
		use(f.id)
	}
	for _, id := range taken {
		use(id)
	}
	id := packet.ID(1)
	for used[id] {
		id++
	}
	if id > q.lastID {
		q.freeIDs = min(q.freeIDs, int(id-q.lastID)-1)
	}
	return id
}
