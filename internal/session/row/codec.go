package row

import (
	"encoding/binary"
	"encoding/json"
)

// JSON encodes a row.
func JSON[T any](value *T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // only a time beyond the year 9999 could fail
	}
	return encoded
}

// AppendBlock appends bytes behind their length.
func AppendBlock(dst, block []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(block))), block...)
}

// Reader reads the fields of a binary row until one is cut off, and zeros from then on.
type Reader struct {
	// Rest is what has not been read.
	Rest   []byte
	CutOff bool
}

func (r *Reader) take(n uint64) []byte {
	if r.CutOff || n > uint64(len(r.Rest)) {
		r.CutOff = true
		return nil
	}
	b := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return b
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	v, n := binary.Uvarint(r.Rest)
	return skipVarint(r, v, n)
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 {
	v, n := binary.Varint(r.Rest)
	return skipVarint(r, v, n)
}

func skipVarint[T int64 | uint64](r *Reader, v T, n int) T {
	if r.CutOff || n <= 0 {
		r.CutOff = true
		return 0
	}
	r.Rest = r.Rest[n:]
	return v
}

// Block reads what AppendBlock wrote.
func (r *Reader) Block() []byte { return r.take(r.Uvarint()) }

// Uint64 reads eight bytes, the highest first.
func (r *Reader) Uint64() uint64 {
	if b := r.take(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}
