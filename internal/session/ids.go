package session

import (
	"math"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// assignID chooses the packet id of a flight.
//
// A broker that restarts from a stale snapshot revives QoS 2 exchanges that were
// long finished, and they take up its window for good. If it clears one whose id
// comes with a new message, keeping to a window's worth of ids gets rid of them.
func (s *Session) assignID(r route, f *flight, qos packet.QoS) packet.ID {
	if qos == 2 && r.queue == &s.toBroker && s.settings.Broker.ReuseQoS2IDs {
		return r.lowestID(r.takenID, f.formerID)
	}
	return r.nextID(r.takenID)
}

// renew has a flight published afresh, under another id.
func (f *flight) renew() {
	f.formerID, f.id = f.id, 0
	f.stage, f.fresh = published, true
}

// lowestID returns the lowest packet id that no flight has, and that is not among taken.
func (q *queue) lowestID(taken ...packet.ID) packet.ID {
	used := make([]bool, len(q.flights)+len(taken)+2)
	use := func(id packet.ID) {
		if int(id) < len(used) {
			used[id] = true
		}
	}
	for _, f := range q.flights {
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

// nextID returns a packet id that neither a flight nor taken has (MQTT-2.3.1-2).
// Ids are used in turn, so that a late acknowledgement meets no new message.
func (q *queue) nextID(taken packet.ID) packet.ID {
	const ids = math.MaxUint16
	for {
		q.lastID = q.lastID%ids + 1
		if q.freeIDs == 0 {
			q.freeIDs = ids - int(q.lastID) + 1
			for _, f := range q.flights {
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
