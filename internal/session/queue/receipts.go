package queue

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Receipts are the receiving side of QoS 2: the messages taken from one peer whose PUBREL has
// not come. Peers restart their ids and skip PUBREL, so an id alone marks no duplicate.
type Receipts struct {
	kind row.Kind
	out  *outbox.Outbox
	byID map[packet.ID]receipt
}

type receipt struct {
	digest uint64
	// earlier says that it dates from before the present connection.
	earlier bool
}

// NewReceipts returns none, to be stored in rows of that kind.
func NewReceipts(kind row.Kind, out *outbox.Outbox) Receipts {
	return Receipts{kind: kind, out: out}
}

// Digest tells messages apart. It is stored.
func Digest(topic, payload []byte) uint64 {
	h := fnv.New64a()
	for _, part := range [...][]byte{topic, {0}, payload} {
		_, _ = h.Write(part) // a hash never fails
	}
	return h.Sum64()
}

// Repeats reports whether a message was taken before (MQTT-4.3.3-2).
func (r *Receipts) Repeats(id packet.ID, digest uint64) bool {
	known, ok := r.byID[id]
	if !ok || known.digest != digest {
		return false
	}
	r.byID[id] = receipt{digest: digest}
	return true
}

// Add stores the receipt of a message.
func (r *Receipts) Add(id packet.ID, digest uint64) {
	r.Restore(id, digest)
	r.out.Put(store.State, r.kind.Key(uint32(id)), binary.BigEndian.AppendUint64(nil, digest))
}

// Restore takes a receipt that is stored already.
func (r *Receipts) Restore(id packet.ID, digest uint64) {
	if r.byID == nil {
		r.byID = map[packet.ID]receipt{}
	}
	r.byID[id] = receipt{digest: digest}
}

// Pubrel ends the handshake that a PUBREL names, and answers it.
func (r *Receipts) Pubrel(from *outbox.Conn, id packet.ID) {
	r.forget(id)
	from.SendAck(packet.PUBCOMP, id, packet.Success)
}

func (r *Receipts) forget(id packet.ID) {
	if _, ok := r.byID[id]; ok {
		delete(r.byID, id)
		r.out.Delete(store.State, r.kind.Key(uint32(id)))
	}
}

// Len counts the receipts.
func (r *Receipts) Len() int { return len(r.byID) }

// Reconnected marks all receipts as dating from an earlier connection.
func (r *Receipts) Reconnected() {
	for id, known := range r.byID {
		r.byID[id] = receipt{digest: known.digest, earlier: true}
	}
}

// AnyCurrent reports whether some message was taken or repeated since Reconnected.
func (r *Receipts) AnyCurrent() bool {
	for _, known := range r.byID {
		if !known.earlier {
			return true
		}
	}
	return false
}

// ForgetEarlier forgets the messages that were not repeated since Reconnected.
func (r *Receipts) ForgetEarlier() {
	for _, id := range slices.Sorted(maps.Keys(r.byID)) {
		if r.byID[id].earlier {
			r.forget(id)
		}
	}
}

// Clear forgets all.
func (r *Receipts) Clear() {
	r.Reconnected()
	r.ForgetEarlier()
}
