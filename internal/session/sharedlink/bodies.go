package sharedlink

import (
	"encoding/binary"
	"slices"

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
	// Each run has keys of its own. A full disk may have let a reference through without its body, and that must never find another.
	keysPerRun = 1 << 36
)

func (m *message) heldBy(session store.SessionID, key uint64) {
	m.holders = binary.AppendUvarint(binary.AppendUvarint(m.holders, uint64(session)), key)
}

// BodyRow selects one body.
func BodyRow(key uint64) store.Range {
	return store.Range{Table: bodiesTable, From: key, MaxEntries: 1, MaxBytes: 1}
}

// HolderRows selects a page for a Sweep.
func HolderRows(from uint64) store.Range {
	return store.Range{Table: holdersTable, From: from, MaxEntries: 1024, MaxBytes: 1 << 20}
}

// Sweep finds the bodies that no queue refers to. It must not be kept from one round to the next.
type Sweep struct {
	// Read returns rows of a session's queue toward its device, as the store has them now.
	Read func(store.SessionID, store.Range) ([]store.Entry, error)
	// Changes are for the driver to commit. Freed is what they give back, for Hub.Freed.
	Changes []store.Change
	Freed   int64

	pages map[store.SessionID]keyPage
}

// keyPage has all keys of a queue from one on, up to and with its last, or up to any if ends is set.
type keyPage struct {
	from uint64
	keys []uint64
	ends bool
}

// holds looks for the row itself, as a device may acknowledge later messages and leave an early one open.
func (s *Sweep) holds(session store.SessionID, key uint64) (bool, error) {
	page, read := s.pages[session]
	if !read || key < page.from || !page.ends && key > page.keys[len(page.keys)-1] {
		rows, err := s.Read(session, store.Range{Table: store.ToDevice, From: key, MaxEntries: 256, MaxBytes: 16 << 10})
		if err != nil {
			return false, err
		}
		page = keyPage{from: key, ends: len(rows) == 0}
		for _, r := range rows {
			page.keys = append(page.keys, r.Key)
		}
		if s.pages == nil {
			s.pages = map[store.SessionID]keyPage{}
		}
		s.pages[session] = page
	}
	_, found := slices.BinarySearch(page.keys, key)
	return found, nil
}

// Examine looks at one row of holders. Its body must have been stored before the Sweep began.
func (s *Sweep) Examine(holders store.Entry) error {
	r := row.Reader{Rest: holders.Value}
	size := r.Uvarint()
	for done := 0; len(r.Rest) > 0; done++ {
		rest := r.Rest
		session, key := store.SessionID(r.Uvarint()), r.Uvarint()
		if r.CutOff {
			return nil // it cannot be told who needs the body, so it stays
		}
		held, err := s.holds(session, key)
		if err == nil && !held {
			continue
		}
		// Those that are done are not looked at again.
		const worthRewriting = 16
		if done >= worthRewriting {
			s.Changes = append(s.Changes, store.Change{Table: holdersTable, Key: holders.Key, Value: append(binary.AppendUvarint(nil, size), rest...)})
		}
		return err
	}
	s.Changes = append(s.Changes, store.Change{Table: holdersTable, Key: holders.Key}, store.Change{Table: bodiesTable, Key: holders.Key})
	s.Freed += int64(size)
	return nil
}

// Freed follows the commit of a Sweep's changes.
func (h *Hub) Freed(bytes int64) {
	if bytes > 0 {
		h.bodyBytes = max(0, h.bodyBytes-bytes)
		h.progress.Edit()
	}
}

// FoundNoBodies mends the count after a crash between a Sweep's commit and Freed. last is the key up to which it has looked.
func (h *Hub) FoundNoBodies(last uint64) {
	if last == h.lastBody {
		h.Freed(h.bodyBytes)
	}
}

// BodyBytes returns the size of the bodies that are stored.
func (h *Hub) BodyBytes() int64 { return h.bodyBytes }
