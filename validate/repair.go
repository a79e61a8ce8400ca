package validate

import (
	"encoding/binary"
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// patch changes bits of one byte.
type patch struct {
	offset     int
	clear, set byte
}

func (s *step) repairs(check *Check) bool {
	v := s.violation(check)
	return v != nil && v.Action == ActionRepair
}

// mend keeps a patch, if the frame failed the check and is to be repaired for it.
func (s *step) mend(check *Check, p patch) {
	if s.repairs(check) {
		s.patches = append(s.patches, p)
	}
}

// repair replaces the frame with a mended copy, and decodes that.
func (s *step) repair() {
	f, v := s.f, s.c.version
	mended := slices.Clone(s.frame)
	for _, p := range s.patches {
		mended[p.offset] = mended[p.offset]&^p.clear | p.set
	}
	body := mended[f.Header.Size:]
	resized := s.repairs(lengthPadded) || s.repairs(lengthPaddedV3)
	if s.repairs(connackMaximumQoS) {
		props := f.Connack.Properties.Without(packet.MaximumQoS)
		body, resized = slices.Concat(body[:2], binary.AppendUvarint(nil, uint64(len(props))), props), true
	}
	if resized {
		mended = slices.Concat(mended[:1], binary.AppendUvarint(nil, uint64(len(body))), body)
	}
	f.Bytes, f.Rewritten = mended, true
	_ = f.parse(mended, v) // a fault that is left was reported for the original
}
