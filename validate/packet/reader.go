package packet

import (
	"encoding/binary"
	"fmt"
)

// Fault is a way in which a frame cannot be parsed.
type Fault uint8

// The faults that an [Error] can name.
const (
	Truncated       Fault = iota + 1 // a field is missing or runs past the end
	Trailing                         // bytes follow the last field; every field is set
	LongVarint                       // a Variable Byte Integer runs past four bytes
	UnknownVersion                   // a CONNECT names an unknown protocol level
	UnknownProperty                  // a property identifier is not defined
	WrongType                        // the frame is of another packet type
)

var faultTexts = map[Fault]string{
	Truncated:       "is missing or cut short",
	Trailing:        "has bytes after its last field",
	LongVarint:      "runs past four bytes",
	UnknownVersion:  "is not that of MQTT 3.1, 3.1.1 or 5.0",
	UnknownProperty: "is not defined",
	WrongType:       "is not the one expected",
}

// Error says where and why parsing stopped.
type Error struct {
	Fault  Fault
	Field  string // what was being read
	Offset int    // from the start of the input
}

func (e *Error) Error() string {
	return fmt.Sprintf("the %s %s (byte %d)", e.Field, faultTexts[e.Fault], e.Offset)
}

// reader walks over a frame. After its first fault every read yields zero, so
// that a parser need only ask once, at the end.
type reader struct {
	buf []byte
	pos int
	err *Error
}

// open steps over the fixed header, which must be of a type from first to last.
func (r *reader) open(frame []byte, first, last Type) (Type, byte) {
	r.buf = frame
	head := r.byte("fixed header")
	t := Type(head >> 4)
	if t < first || t > last {
		r.fail(WrongType, "packet type", 0)
	}
	length := r.varint("remaining length")
	if rest := len(frame) - r.pos; length > rest {
		r.fail(Truncated, "frame", len(frame))
	} else if length < rest {
		r.fail(Trailing, "frame", r.pos+length)
	}
	return t, head & 0x0f
}

func (r *reader) fail(fault Fault, field string, offset int) {
	if r.err == nil {
		r.err = &Error{Fault: fault, Field: field, Offset: offset}
	}
	r.pos = len(r.buf)
}

func (r *reader) more() bool { return r.pos < len(r.buf) }

// close returns the first fault, counting unread bytes as one.
func (r *reader) close() error {
	if r.more() {
		r.fail(Trailing, "packet", r.pos)
	}
	if r.err != nil {
		return r.err
	}
	return nil
}

// take returns the next n bytes of the field that began at start.
func (r *reader) take(n int, field string, start int) []byte {
	if r.err != nil || n > len(r.buf)-r.pos {
		r.fail(Truncated, field, start)
		return nil
	}
	r.pos += n
	return r.buf[r.pos-n : r.pos]
}

func (r *reader) byte(field string) byte {
	if !r.more() {
		r.fail(Truncated, field, r.pos)
		return 0
	}
	r.pos++
	return r.buf[r.pos-1]
}

func (r *reader) uint16(field string) uint16 {
	if b := r.take(2, field, r.pos); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (r *reader) uint32(field string) uint32 {
	if b := r.take(4, field, r.pos); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (r *reader) id() ID { return ID(r.uint16("packet identifier")) }

func (r *reader) varint(field string) int {
	value, size := varint(r.buf[r.pos:])
	switch {
	case size == 0:
		r.fail(Truncated, field, r.pos)
	case size < 0:
		r.fail(LongVarint, field, r.pos+maxVarintSize-1)
	default:
		r.pos += size
	}
	return value
}

// prefixed reads a string or binary field.
func (r *reader) prefixed(field string) []byte {
	start := r.pos
	return r.take(int(r.uint16(field)), field, start)
}

func (r *reader) properties(v Version) Properties {
	if v != V5 {
		return nil
	}
	start := r.pos
	return r.take(r.varint("property length"), "property list", start)
}

// outcome reads the reason code and properties that 5.0 lets a sender leave out.
func (r *reader) outcome(v Version) (code Code, props Properties) {
	if v == V5 && r.more() {
		code = Code(r.byte("reason code"))
		if r.more() {
			props = r.properties(v)
		}
	}
	return code, props
}

func (r *reader) rest() []byte { return r.take(len(r.buf)-r.pos, "payload", r.pos) }

func (r *reader) codes(dst []Code) []Code {
	for _, b := range r.rest() {
		dst = append(dst, Code(b))
	}
	return dst
}
