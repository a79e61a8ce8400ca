package session

import (
	"encoding/binary"
	"math"
)

// rowKind is the upper half of a key in the State table. The values, and the
// form of each row, are part of the stored format.
type rowKind uint32

const (
	rowRecord        rowKind = 0 // JSON
	rowLogin         rowKind = 1 // JSON, sealed
	rowProgress      rowKind = 2 // varints: both queues' bounds and flights
	rowReplay        rowKind = 3 // topic digests, 8 bytes each
	rowSubscription  rowKind = 4 // JSON, by serial number
	rowDeviceReceipt rowKind = 5 // a message digest, by packet id
	rowLinkReceipt   rowKind = 6 // likewise
)

func (k rowKind) key(index uint32) uint64 {
	return uint64(k)<<32 | uint64(index)
}

// lastIndex returns the highest index that a row of this kind can have.
func (k rowKind) lastIndex() uint32 {
	switch k {
	case rowSubscription:
		return math.MaxUint32
	case rowDeviceReceipt, rowLinkReceipt:
		return math.MaxUint16
	}
	return 0
}

func splitKey(key uint64) (rowKind, uint32) {
	return rowKind(key >> 32), uint32(key)
}

func appendBlock(dst, block []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(block))), block...)
}

// rowReader reads fields until one is cut off, and zeros from then on.
type rowReader struct {
	rest   []byte
	failed bool
}

func (r *rowReader) take(n uint64) []byte {
	if r.failed || n > uint64(len(r.rest)) {
		r.failed = true
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *rowReader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *rowReader) uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	return skipVarint(r, v, n)
}

func (r *rowReader) varint() int64 {
	v, n := binary.Varint(r.rest)
	return skipVarint(r, v, n)
}

func skipVarint[T int64 | uint64](r *rowReader, v T, n int) T {
	if r.failed || n <= 0 {
		r.failed = true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *rowReader) block() []byte {
	return r.take(r.uvarint())
}

func (r *rowReader) uint64() uint64 {
	if b := r.take(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}
