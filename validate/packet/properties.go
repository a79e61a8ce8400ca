package packet

import (
	"encoding/binary"
	"iter"
	"slices"
)

// Properties is a 5.0 property list as it is on the wire, without its length.
// Parsing a packet does not look inside it. Only [Properties.Next] reports an
// ill-formed list; the other methods see the properties in front of the fault.
// No method writes to the list, so it may be a view into a frame.
type Properties []byte

// Property is one entry of a list.
type Property struct {
	ID    PropertyID
	Uint  uint32     // the value of a numeric property
	Name  []byte     // the name of a User Property
	Bytes []byte     // the value of any other
	Raw   Properties // the whole entry
}

// Next reads the first property; the rest of the list follows its Raw. An
// error is an [*Error] whose offset counts from the start of p.
func (p Properties) Next() (Property, error) {
	r := reader{buf: p}
	prop := Property{ID: PropertyID(r.byte("property identifier"))}
	const field = "property value"
	switch prop.ID.encoding() {
	case oneByte:
		prop.Uint = uint32(r.byte(field))
	case twoBytes:
		prop.Uint = uint32(r.uint16(field))
	case fourBytes:
		prop.Uint = r.uint32(field)
	case variableBytes:
		prop.Uint = uint32(r.varint(field))
	case textPair:
		prop.Name = r.prefixed(field)
		prop.Bytes = r.prefixed(field)
	case binaryData, text:
		prop.Bytes = r.prefixed(field)
	case undefined:
		r.fail(UnknownProperty, "property identifier", 0)
	}
	if r.err != nil {
		return prop, r.err
	}
	prop.Raw = p[:r.pos]
	return prop, nil
}

// All yields the properties in order.
func (p Properties) All() iter.Seq[Property] {
	return func(yield func(Property) bool) {
		for rest := p; len(rest) > 0; {
			prop, err := rest.Next()
			if err != nil || !yield(prop) {
				return
			}
			rest = rest[len(prop.Raw):]
		}
	}
}

func (p Properties) find(id PropertyID) (Property, bool) {
	for prop := range p.All() {
		if prop.ID == id {
			return prop, true
		}
	}
	return Property{}, false
}

// Uint returns the first value of a numeric property.
func (p Properties) Uint(id PropertyID) (uint32, bool) {
	prop, ok := p.find(id)
	return prop.Uint, ok
}

// Bytes returns the first value of a string or binary property.
func (p Properties) Bytes(id PropertyID) ([]byte, bool) {
	prop, ok := p.find(id)
	return prop.Bytes, ok
}

// WithUint returns a copy with a numeric property added at the end. To replace
// a value, call [Properties.Without] first. It panics if id is not numeric.
func (p Properties) WithUint(id PropertyID, value uint32) Properties {
	switch id.encoding() {
	case oneByte:
		return append(p.with(id), byte(value))
	case twoBytes:
		return binary.BigEndian.AppendUint16(p.with(id), uint16(value))
	case fourBytes:
		return binary.BigEndian.AppendUint32(p.with(id), value)
	case variableBytes:
		return appendVarint(p.with(id), int(value&MaxLength))
	default:
		panic("packet: " + id.String() + " is not numeric")
	}
}

// WithBytes returns a copy with a string or binary property added at the end.
// It panics if id is of another kind.
func (p Properties) WithBytes(id PropertyID, value []byte) Properties {
	if e := id.encoding(); e != text && e != binaryData {
		panic("packet: " + id.String() + " is not a string or binary data")
	}
	return appendPrefixed(p.with(id), value)
}

// WithUser returns a copy with a User Property added at the end.
func (p Properties) WithUser(name, value []byte) Properties {
	return appendPrefixed(appendPrefixed(p.with(UserProperty), name), value)
}

func (p Properties) with(id PropertyID) Properties { return append(slices.Clip(p), byte(id)) }

// Without returns a copy that lacks the given properties.
func (p Properties) Without(ids ...PropertyID) Properties {
	var kept Properties
	for prop := range p.All() {
		if !slices.Contains(ids, prop.ID) {
			kept = append(kept, prop.Raw...)
		}
	}
	return kept
}
