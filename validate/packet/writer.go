package packet

import "encoding/binary"

func appendHeader(dst []byte, t Type, flags byte, length int) []byte {
	return appendVarint(append(dst, byte(t)<<4|flags), length)
}

func appendVarint(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendID(dst []byte, id ID) []byte { return binary.BigEndian.AppendUint16(dst, uint16(id)) }

func appendPrefixed(dst, field []byte) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(field))), field...)
}

func appendProperties(dst []byte, p Properties, v Version) []byte {
	if v != V5 {
		return dst
	}
	return append(appendVarint(dst, len(p)), p...)
}

func propertiesSize(p Properties, v Version) int {
	if v != V5 {
		return 0
	}
	return VarintSize(len(p)) + len(p)
}

// outcomeSize is the size of a reason code and properties in their shortest form.
func outcomeSize(code Code, p Properties, v Version) int {
	switch {
	case v != V5, code == Success && len(p) == 0:
		return 0
	case len(p) == 0:
		return 1
	}
	return 1 + propertiesSize(p, v)
}

func appendOutcome(dst []byte, code Code, p Properties, v Version) []byte {
	switch outcomeSize(code, p, v) {
	case 0:
		return dst
	case 1:
		return append(dst, byte(code))
	}
	return appendProperties(append(dst, byte(code)), p, v)
}

// appendCodeList writes a SUBACK or an UNSUBACK.
func appendCodeList(dst []byte, t Type, id ID, p Properties, codes []Code, v Version) []byte {
	dst = appendHeader(dst, t, 0, 2+propertiesSize(p, v)+len(codes))
	dst = appendProperties(appendID(dst, id), p, v)
	for _, code := range codes {
		dst = append(dst, byte(code))
	}
	return dst
}

// bit returns mask if set is true.
func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}
