package queue

import (
	"encoding/binary"
	"math"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// MaxKey is beyond any number that a session reaches, and well below the store's limit on keys.
const MaxKey = 1 << 62

// Progressed reports whether SaveProgress would write anything new.
func (q *Queue) Progressed() bool { return q.progressed }

// SaveProgress appends the queue's bounds and its messages in flight to a row.
func (q *Queue) SaveProgress(b []byte) []byte {
	q.progressed = false
	b = binary.AppendVarint(b, q.headStored)
	for _, n := range [...]uint64{q.head, q.tail - q.head, uint64(q.bytes), uint64(q.lastID), uint64(len(q.inFlight))} {
		b = binary.AppendUvarint(b, n)
	}
	for _, f := range q.inFlight {
		b = binary.AppendUvarint(b, q.head-f.seq)
		b = binary.AppendUvarint(b, uint64(f.id))
		b = binary.AppendUvarint(b, uint64(f.size))
		b = append(b, byte(f.qos)<<4|byte(f.stage))
	}
	return b
}

// RestoreProgress reads what SaveProgress wrote. Check the result with Sound.
func (q *Queue) RestoreProgress(r *row.Reader) {
	q.headStored = r.Varint()
	q.head = r.Uvarint()
	q.tail = q.head + r.Uvarint()
	q.bytes, q.lastID = int64(r.Uvarint()), packet.ID(r.Uvarint())
	for n := r.Uvarint(); n > 0 && !r.CutOff; n-- {
		f := &InFlight{seq: q.head - r.Uvarint(), id: packet.ID(r.Uvarint()), size: int(r.Uvarint())}
		both := r.Byte()
		f.qos, f.stage, f.fresh = packet.QoS(both>>4), stage(both&0xf), f.id == 0
		q.inFlight = append(q.inFlight, f)
		q.inFlightBytes += f.size
	}
	q.Disconnected()
}

// Sound reports whether a queue that was read could have been written.
func (q *Queue) Sound() bool {
	if q.head == 0 || q.tail < q.head || q.tail > MaxKey || q.tail-q.head > math.MaxInt32 || q.bytes < 0 || len(q.inFlight) > MaxWindow {
		return false
	}
	var last uint64
	ids := make(map[packet.ID]bool, len(q.inFlight))
	for _, f := range q.inFlight {
		pastPubrec := f.stage == awaitingPubcomp || f.stage == awaitingRepublish && q.table == store.ToBroker
		staged := f.stage == awaitingAck || f.qos == 2 && f.id != 0 && pastPubrec
		if f.seq <= last || f.seq >= q.head || f.qos == 0 || f.qos > 2 || !staged || f.size < 0 || f.id != 0 && ids[f.id] {
			return false
		}
		last, ids[f.id] = f.seq, true
	}
	return true
}

// SaveShared appends nothing for a queue without references, whose row thus stays as format 1 has it.
func (q *Queue) SaveShared(b []byte) []byte {
	if q.sharedBytes == 0 {
		return b
	}
	return binary.AppendUvarint(b, uint64(q.sharedBytes))
}

// RestoreShared reads what SaveShared wrote at the end of a row.
func (q *Queue) RestoreShared(r *row.Reader) {
	if len(r.Rest) > 0 {
		q.sharedBytes = int64(min(r.Uvarint(), MaxKey))
	}
}
