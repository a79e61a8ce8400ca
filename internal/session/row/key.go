// Package row is the stored form of a session's state: the keys of its State table, and the means
// to write and read their values. All of it is part of the stored format.
package row

import "math"

// Kind is the upper half of a key in the State table.
type Kind uint32

// The kinds of row, with the form of their values.
const (
	Record        Kind = 0 // JSON: what changes seldom, of the session and of its link
	Credentials   Kind = 1 // JSON, sealed
	Progress      Kind = 2 // varints: both queues' bounds and messages in flight
	RetainedSeen  Kind = 3 // topic digests, 8 bytes each
	Subscription  Kind = 4 // JSON, by serial number
	DeviceReceipt Kind = 5 // a message digest, by packet id
	LinkReceipt   Kind = 6 // likewise
)

// Key returns the key of a row. Kinds that have one row use the index 0.
func (k Kind) Key(index uint32) uint64 {
	return uint64(k)<<32 | uint64(index)
}

// SplitKey undoes Key. It reports false for an index that no row of that kind can have.
func SplitKey(key uint64) (kind Kind, index uint32, possible bool) {
	kind, index = Kind(key>>32), uint32(key)
	switch kind {
	case Subscription:
		return kind, index, true
	case DeviceReceipt, LinkReceipt:
		return kind, index, index <= math.MaxUint16
	}
	return kind, index, index == 0
}
