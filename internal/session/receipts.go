package session

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// receipts are the QoS 2 messages taken from one side and not yet released.
// Peers restart their ids and skip PUBREL, so an id alone marks no duplicate.
type receipts struct {
	kind rowKind
	byID map[packet.ID]receipt
}

type receipt struct {
	digest uint64
	// earlier says that it dates from before the present connection.
	earlier bool
}

func digest(topic, payload []byte) uint64 {
	h := fnv.New64a()
	for _, part := range [...][]byte{topic, {0}, payload} {
		_, _ = h.Write(part) // a hash never fails
	}
	return h.Sum64()
}

// repeats reports whether a message was taken before (MQTT-4.3.3-2).
func (r *receipts) repeats(id packet.ID, digest uint64) bool {
	known, ok := r.byID[id]
	if !ok || known.digest != digest {
		return false
	}
	r.byID[id] = receipt{digest: digest}
	return true
}

func (r *receipts) remember(id packet.ID, known receipt) {
	if r.byID == nil {
		r.byID = map[packet.ID]receipt{}
	}
	r.byID[id] = known
}

func (r *receipts) add(o *outbox, id packet.ID, digest uint64) {
	r.remember(id, receipt{digest: digest})
	o.put(store.State, r.kind.key(uint32(id)), binary.BigEndian.AppendUint64(nil, digest))
}

func (r *receipts) release(o *outbox, id packet.ID) {
	if _, ok := r.byID[id]; ok {
		delete(r.byID, id)
		o.delete(store.State, r.kind.key(uint32(id)))
	}
}

// age marks all receipts as dating from an earlier connection.
func (r *receipts) age() {
	for id, known := range r.byID {
		r.byID[id] = receipt{digest: known.digest, earlier: true}
	}
}

func (r *receipts) releaseEarlier(o *outbox) {
	for _, id := range slices.Sorted(maps.Keys(r.byID)) {
		if r.byID[id].earlier {
			r.release(o, id)
		}
	}
}

func (r *receipts) clear(o *outbox) {
	r.age()
	r.releaseEarlier(o)
}
