package soak

import (
	"sync"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// maxQueued is under half of what a default mosquitto keeps for one subscriber,
// since a kill may bring back a snapshot with as many again.
const maxQueued = 480

// queues follows what the broker holds for each receiver, so that the services can hold back. They
// publish straight to the broker, where nothing that mqttwall does could prevent an overflow.
type queues struct {
	mu         sync.Mutex
	byReceiver map[string]*queue
}

type queue struct {
	newestAcked map[int]int // by device
	link        int         // the receiver's present one, or 0
	unacked     map[packet.ID]bool
	retired     bool
}

func (qs *queues) note(e event) {
	if e.receiver == "" {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.byReceiver == nil {
		qs.byReceiver = map[string]*queue{}
	}
	q := qs.byReceiver[e.receiver]
	if q == nil {
		q = &queue{newestAcked: map[int]int{}, unacked: map[packet.ID]bool{}}
		qs.byReceiver[e.receiver] = q
	}
	if _, known := q.newestAcked[e.device]; !known || e.kind == downAcked {
		q.newestAcked[e.device] = max(q.newestAcked[e.device], e.number)
	}
	switch {
	case e.kind == linkOpened:
		q.link = 0
		clear(q.unacked)
	case e.kind == linkSubscribed:
		q.link = e.link
	case e.kind == linkClosed && e.link == q.link:
		q.link = 0
	case e.kind == downForwarded && (q.link == 0 || e.link == q.link):
		q.unacked[e.id] = true
	case e.kind == downAcked:
		delete(q.unacked, e.id)
	}
}

// retire notes a clean start under this client id, and reports whether it is a receiver's.
func (qs *queues) retire(id string) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byReceiver[id]
	if q != nil {
		q.retired = true
	}
	return q != nil
}

func (qs *queues) isRetired(id string) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.byReceiver[id] != nil && qs.byReceiver[id].retired
}

// fullness returns how much of its share of maxQueued a device may be taking up, in the fullest
// queue, once the message of this number is sent. All of it is 1.
func (qs *queues) fullness(device, number int) (most float64) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, q := range qs.byReceiver {
		// What a subscribed and idle receiver lacks, the broker has lost. To wait for it would stop the run.
		if newest, serves := q.newestAcked[device]; serves && !q.retired && (q.link == 0 || len(q.unacked) > 0) {
			most = max(most, float64((number-newest)*len(q.newestAcked))/maxQueued)
		}
	}
	return most
}
