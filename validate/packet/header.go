package packet

import "errors"

// MaxLength is the largest Remaining Length that a frame can state.
const MaxLength = 1<<28 - 1

const maxVarintSize = 4

// ErrShort means that more bytes are needed.
var ErrShort = errors.New("incomplete MQTT frame")

// Header is the fixed header of a frame.
type Header struct {
	Type   Type
	Flags  byte // the low nibble of the first byte
	Size   int  // of the header itself: 2 to 5 bytes
	Length int  // the Remaining Length
}

// Total returns the size of the whole frame.
func (h Header) Total() int { return h.Size + h.Length }

// Padded reports whether the Remaining Length takes more bytes than it needs.
func (h Header) Padded() bool { return h.Size-1 > VarintSize(h.Length) }

// ParseHeader reads the fixed header at the start of b. It returns [ErrShort]
// if b ends inside the header, and an [*Error] if the length never ends. Type
// and Flags are set whenever b is not empty.
func ParseHeader(b []byte) (Header, error) {
	if len(b) == 0 {
		return Header{}, ErrShort
	}
	h := Header{Type: Type(b[0] >> 4), Flags: b[0] & 0x0f}
	length, size := varint(b[1:])
	switch {
	case size == 0:
		return h, ErrShort
	case size < 0:
		return h, &Error{Fault: LongVarint, Field: "remaining length", Offset: maxVarintSize}
	}
	h.Size, h.Length = 1+size, length
	return h, nil
}

// VarintSize returns the size of n as a minimal Variable Byte Integer.
func VarintSize(n int) int {
	size := 1
	for ; n >= 0x80; n >>= 7 {
		size++
	}
	return size
}

// varint decodes a Variable Byte Integer. Its size is 0 if b ends too soon,
// and negative if it runs past four bytes.
func varint(b []byte) (value, size int) {
	for i, c := range b {
		value |= int(c&0x7f) << (7 * i)
		if c < 0x80 {
			return value, i + 1
		}
		if i == maxVarintSize-1 {
			return 0, -1
		}
	}
	return 0, 0
}
