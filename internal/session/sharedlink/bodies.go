package sharedlink

import (
	"encoding/binary"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
)

// A body is stored until no queue refers to it. Sessions move between nodes and links, and finish
// their messages without telling anyone, so nothing is counted down. Instead each body has a row that
// lists its holders, and the driver sweeps those rows from time to time.
//
// That row has varints: the body's size, and then a session's id and a key of its queue for each holder.
const (
	bodiesTable  = store.ToDevice
	holdersTable = store.ToBroker
)

func (m *message) heldBy(session store.SessionID, key uint64) {
	m.holders = binary.AppendUvarint(binary.AppendUvarint(m.holders, uint64(session)), key)
}

// BodyRow selects one body.
func BodyRow(key uint64) store.Range {
	return store.Range{Table: bodiesTable, From: key, MaxEntries: 1, MaxBytes: 1}
}

// HolderRows selects a page for Sweep.
func HolderRows(from uint64) store.Range {
	return store.Range{Table: holdersTable, From: from, MaxEntries: 1024, MaxBytes: 1 << 20}
}

// Swept is what a sweep has found.
type Swept struct {
	changes []store.Change
	freed   int64
}

// Sweep looks at one row of holders. firstKey returns that of the first row in a session's queue
// toward its device, as the store has it; math.MaxUint64 if there is none. It must not have been read
// before the body was stored.
func (s *Swept) Sweep(holders store.Entry, firstKey func(store.SessionID) (uint64, error)) error {
	r := row.Reader{Rest: holders.Value}
	size := r.Uvarint()
	for done := 0; len(r.Rest) > 0; done++ {
		rest := r.Rest
		session, key := store.SessionID(r.Uvarint()), r.Uvarint()
		if r.CutOff {
			return nil // it cannot be told who needs the body, so it stays
		}
		first, err := firstKey(session)
		if err == nil && first > key {
			continue
		}
		// Those that are done are not looked at again.
		const worthRewriting = 16
		if done >= worthRewriting {
			s.changes = append(s.changes, store.Change{Table: holdersTable, Key: holders.Key, Value: append(binary.AppendUvarint(nil, size), rest...)})
		}
		return err
	}
	s.changes = append(s.changes, store.Change{Table: holdersTable, Key: holders.Key}, store.Change{Table: bodiesTable, Key: holders.Key})
	s.freed += int64(size)
	return nil
}

// Forget deletes what a sweep has found. That must be settled before the same rows are swept again.
func (h *Hub) Forget(s *Swept) {
	for _, change := range s.changes {
		h.durable.Put(change.Table, change.Key, change.Value)
	}
	if s.freed > 0 {
		h.bodyBytes = max(0, h.bodyBytes-s.freed)
		h.progress.Edit()
	}
}

// BodyBytes returns the size of the bodies that are stored.
func (h *Hub) BodyBytes() int64 { return h.bodyBytes }
