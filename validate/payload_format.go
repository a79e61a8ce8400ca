package validate

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// minReadAhead is the size from which a payload is tested while it arrives. To test 16 MiB of
	// text in one call would keep the caller for tens of milliseconds.
	minReadAhead = 256 << 10
	// noText, as a side's textEnd, says that the frame under way has nothing more to test ahead.
	noText = math.MaxUint32
)

// checkPayloadFormat is told how much of the payload is known to be UTF-8.
func (s *step) checkPayloadFormat(props packet.Properties, payload []byte, known int) {
	if isText(props) && !utf8.Valid(payload[known:]) {
		s.flag(payloadFormat, s.at(payload), "")
	}
}

func isText(props packet.Properties) bool {
	format, _ := props.Uint(packet.PayloadFormatIndicator)
	return format == 1
}

// knownText returns how much of a whole PUBLISH's payload readTextAhead has passed.
func (s *step) knownText(payload []byte) int {
	if end := int64(s.textEnd); end <= int64(len(s.frame)) {
		return max(0, int(end)-s.at(payload))
	}
	return 0
}

// readTextAhead tests what has come of an incomplete frame, and returns the side's new textEnd.
func (s *step) readTextAhead(data []byte) uint32 {
	h, start := s.f.Header, int(s.textEnd)
	switch {
	case h.Type != packet.PUBLISH || s.c.version != packet.V5 || len(data) < minReadAhead:
		return 0
	case int64(s.textEnd) >= int64(len(data)):
		return s.textEnd
	case start == 0:
		props, end, found := propertiesAhead(h, data)
		if !found {
			return 0
		}
		if start = end; len(props) > maxPropertyBytes || !isText(props) {
			return noText
		}
	}
	// The last character may be incomplete.
	end := len(data) - 1
	for end > max(start, len(data)-utf8.UTFMax) && !utf8.RuneStart(data[end]) {
		end--
	}
	if end < start || !utf8.Valid(data[start:end]) {
		end = start // the whole frame's test finds the fault soon after
	}
	return uint32(end)
}

// propertiesAhead finds the property list of an incomplete PUBLISH that has all of its topic.
func propertiesAhead(h packet.Header, data []byte) (props packet.Properties, end int, found bool) {
	at := h.Size + 2 + int(binary.BigEndian.Uint16(data[h.Size:]))
	if h.Flags&qosFlags != 0 {
		at += 2
	}
	length, size := binary.Uvarint(data[at : at+4])
	if at += size; size <= 0 || length > uint64(len(data)-at) {
		return nil, 0, false
	}
	return data[at : at+int(length)], at + int(length), true
}
