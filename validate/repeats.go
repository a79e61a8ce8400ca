package validate

import (
	"bytes"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// SkipRepeats consumes the frames at the start of data that [Conn.Next] would forward just as it has
// forwarded f, and returns their number and their size. Call it right after that Next, with the bytes
// behind f. It leaves f as it is.
//
// A repeat is a PUBLISH at QoS 0 that differs from f only in its payload, which is no longer than that of f.
// SkipRepeats makes no check of its own. It relies on no check reading such a payload, or finding a frame too short.
func (c *Conn) SkipRepeats(f *Frame, data []byte) (frames, size int) {
	if len(data) == 0 || !f.repeatable() {
		return 0, 0
	}
	firstByte, front := f.Bytes[0], f.Bytes[f.Header.Size:f.Size-len(f.Publish.Payload)]
	var last []byte
	for rest := data; len(rest) > 0 && rest[0] == firstByte; frames++ {
		header, err := packet.ParseHeader(rest)
		total := header.Total()
		if err != nil || total > min(f.Size, len(rest)) || header.Padded() || !bytes.HasPrefix(rest[header.Size:total], front) {
			break
		}
		last, rest, size = rest[:header.Size], rest[total:], size+total
	}
	if own := &c.sides[f.From]; last != nil {
		own.previousSize = uint8(copy(own.previous[:], last))
	}
	return frames, size
}

// repeatable reports whether f has changed no state, and has a payload that nothing has looked at.
func (f *Frame) repeatable() bool {
	if f.Header.Type != packet.PUBLISH || f.Publish.QoS != 0 || f.Verdict != Forward || len(f.Violations) > 0 || f.alias != 0 {
		return false
	}
	format, _ := f.Publish.Properties.Uint(packet.PayloadFormatIndicator)
	return format == 0
}
