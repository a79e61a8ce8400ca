package validate

import (
	"fmt"
	"slices"

	"github.com/mqttwall/mqttwall/internal/jwtshape"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	maxEvidence = 256
	blank       = '*'

	// maxConnectPreamble spans the longest protocol name, the level, the flags and the keep-alive.
	maxConnectPreamble = 2 + len("MQIsdp") + 4
)

// excerpt is a copy of the start of a frame, from which secrets are removed.
type excerpt struct {
	frame, shown []byte
}

// cutAt drops everything from an offset on.
func (e *excerpt) cutAt(offset int) { e.shown = e.shown[:min(offset, len(e.shown))] }

// hide overwrites a field, or drops it if nothing is shown behind it.
func (e *excerpt) hide(field []byte) {
	if len(field) == 0 {
		return
	}
	start := offsetIn(e.frame, field)
	if start+len(field) >= len(e.shown) {
		e.cutAt(start)
		return
	}
	for i := range field {
		e.shown[start+i] = blank
	}
}

// hideSwallowed hides what follows a byte that may begin a length field in a text of a CONNECT. If the
// text's own length is too large, it runs on into the password.
func (e *excerpt) hideSwallowed(text []byte) {
	if i := slices.IndexFunc(text, func(b byte) bool { return b < '\a' }); i >= 0 {
		e.hide(text[i+1:])
	}
}

// hideIn hides the secrets of a property list. A list that does not parse may
// have swallowed any of what follows it, so nothing of it is shown, nor of a huge one.
func (e *excerpt) hideIn(list packet.Properties) {
	walked := 0
	for prop := range list[:min(len(list), maxPropertyBytes)].All() {
		walked += len(prop.Raw)
		if prop.ID == packet.AuthenticationData {
			e.hide(prop.Bytes)
		}
	}
	if walked < len(list) {
		e.cutAt(offsetIn(e.frame, list))
	}
}

// evidence returns what may be shown of a whole frame.
func (s *step) evidence(parseErr error) []byte {
	f := s.f
	e := excerpt{frame: s.frame, shown: slices.Clone(s.frame[:min(len(s.frame), maxEvidence)])}
	if parseErr != nil {
		// One wrong length puts every later field in doubt: show what comes before the first.
		end := f.Header.Size + 2
		if preamble := s.levelOffset() + 4; f.Header.Type == packet.CONNECT && preamble-f.Header.Size <= maxConnectPreamble {
			end = preamble
		}
		e.cutAt(end)
		return slices.Clone(e.shown) // so that no secret is left in spare capacity
	}
	if f.Header.Type == packet.PUBLISH {
		e.hide(f.Publish.Payload)
	}
	if f.Header.Type == packet.CONNECT {
		e.hide(f.Connect.Password)
		if jwtshape.In(f.Connect.Username) {
			e.hide(f.Connect.Username)
		}
		e.hideSwallowed(f.Connect.ClientID)
		e.hideSwallowed(f.Connect.Username)
		if w := f.Connect.Will; w != nil {
			e.hideSwallowed(w.Topic)
			e.hide(w.Payload)
			e.hideIn(w.Properties)
		}
	}
	e.hideIn(f.properties())
	return slices.Clone(e.shown)
}

// attach gives every violation its evidence. If the frame made no sense, the
// cause is often a wrong length in the one before, so that header is named too.
func (s *step) attach(evidence []byte, senseless bool) {
	previous := s.own.previous[:s.own.previousSize]
	for i := range s.f.Violations {
		v := &s.f.Violations[i]
		v.Evidence = evidence
		if !senseless || len(previous) == 0 {
			continue
		}
		v.Detail += fmt.Sprintf(" The previous frame's header was % x.", slices.Clone(previous))
		if v.Check == packetType || v.Check == packetLength {
			v.Evidence = slices.Concat(previous, evidence)
			v.Offset += len(previous)
		}
	}
}
