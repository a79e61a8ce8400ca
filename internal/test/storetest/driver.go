// Package storetest is the contract that every store must meet, and helpers for tests of stores.
package storetest

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// Driver uses a store, and fails the test on any error.
type Driver struct {
	T     testing.TB
	Store store.Store
}

// Put is a change that writes a row.
func Put(table store.Table, key uint64, value string) store.Change {
	return store.Change{Table: table, Key: key, Value: append([]byte{}, value...)}
}

// Delete is a change that deletes a row.
func Delete(table store.Table, key uint64) store.Change {
	return store.Change{Table: table, Key: key}
}

// Row is an entry to expect.
func Row(key uint64, value string) store.Entry {
	return store.Entry{Key: key, Value: []byte(value)}
}

// Acquire claims a session.
func (d Driver) Acquire(clientID string) store.Session {
	d.T.Helper()
	session, err := d.Store.Acquire(d.T.Context(), clientID)
	testbed.Must(d.T, err)
	return session
}

// AcquireUnclaimed claims sessions that no node runs.
func (d Driver) AcquireUnclaimed(limit int) []store.Session {
	d.T.Helper()
	sessions, err := d.Store.AcquireUnclaimed(d.T.Context(), limit)
	testbed.Must(d.T, err)
	return sessions
}

// Peek looks at a session that must exist.
func (d Driver) Peek(clientID string) store.Session {
	d.T.Helper()
	session, err := d.Store.Peek(d.T.Context(), clientID)
	testbed.Must(d.T, err)
	return session
}

// Unclaim gives claims up.
func (d Driver) Unclaim(claims ...store.Claim) {
	d.T.Helper()
	testbed.Must(d.T, d.Store.Unclaim(d.T.Context(), claims))
}

// Commit returns the sessions that were fenced.
func (d Driver) Commit(writes ...store.Write) []store.SessionID {
	d.T.Helper()
	fenced, err := d.Store.Commit(d.T.Context(), writes)
	testbed.Must(d.T, err)
	return fenced
}

// Write commits changes under a claim that must hold.
func (d Driver) Write(claim store.Claim, changes ...store.Change) {
	d.T.Helper()
	if fenced := d.Commit(store.Write{Claim: claim, Changes: changes}); len(fenced) > 0 {
		d.T.Fatalf("the claim %v was fenced", claim)
	}
}

// WantFenced checks that a claim can neither write nor remove.
func (d Driver) WantFenced(claim store.Claim) {
	d.T.Helper()
	const key = 424242
	fenced := d.Commit(store.Write{Claim: claim, Changes: []store.Change{Put(store.DeadLetters, key, "stale")}, Remove: true})
	written := d.Read(claim.Session, store.Range{Table: store.DeadLetters, From: key, MaxEntries: 1, MaxBytes: 1})
	if !slices.Equal(fenced, []store.SessionID{claim.Session}) || len(written) > 0 {
		d.T.Fatalf("the void claim %v: fenced %v, wrote %v", claim, fenced, written)
	}
}

// Read returns a range of rows.
func (d Driver) Read(session store.SessionID, rows store.Range) []store.Entry {
	d.T.Helper()
	entries, err := d.Store.Read(d.T.Context(), session, rows)
	testbed.Must(d.T, err)
	return entries
}

// Rows returns a whole table.
func (d Driver) Rows(session store.SessionID, table store.Table) []store.Entry {
	d.T.Helper()
	return d.Read(session, store.Range{Table: table, MaxEntries: math.MaxInt, MaxBytes: math.MaxInt})
}

// WantRows checks a whole table.
func (d Driver) WantRows(session store.SessionID, table store.Table, want ...store.Entry) {
	d.T.Helper()
	d.WantEntries(d.Rows(session, table), want...)
}

// WantEntries compares rows. A value that was read is never nil.
func (d Driver) WantEntries(got []store.Entry, want ...store.Entry) {
	d.T.Helper()
	same := func(a, b store.Entry) bool { return a.Key == b.Key && a.Value != nil && bytes.Equal(a.Value, b.Value) }
	if !slices.EqualFunc(got, want, same) {
		d.T.Fatalf("got rows %.20x, want %.20x", got, want)
	}
}

// AwaitVacated waits for a signal that there may be sessions to claim.
func (d Driver) AwaitVacated() {
	d.T.Helper()
	testbed.Eventually(d.T, "Vacated", func() bool {
		select {
		case <-d.Store.Vacated():
			return true
		default:
			return false
		}
	})
}
