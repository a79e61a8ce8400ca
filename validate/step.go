package validate

import (
	"errors"
	"fmt"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// step is the judging of one frame.
type step struct {
	c     *Conn
	f     *Frame
	own   *side  // the sender's
	frame []byte // as it arrived

	textEnd uint32 // the sender's, as the last call left it
	worst   Action
	patches []patch
}

// Next judges the first frame in data, which holds the bytes from one side that
// have not been consumed yet. It fills f and returns f.Verdict.
//
// A first byte or a length that calls for closing does so at once, without the
// body. Otherwise nothing is reported until the frame is whole, and however the
// stream is cut, the verdicts are the same. Do not call Next after Close.
func (c *Conn) Next(from Direction, data []byte, f *Frame) Verdict {
	f.reset(from)
	s := step{c: c, f: f, own: &c.sides[from]}
	header, err := packet.ParseHeader(data)
	f.Header = header
	if len(data) == 0 {
		return NeedMore
	}
	s.textEnd, s.own.textEnd = s.own.textEnd, 0
	if s.checkFirstByte(); s.worst == ActionClose {
		return s.closeEarly(data, 1)
	}
	switch {
	case err == nil:
		s.checkSize(header.Total())
	case !errors.Is(err, packet.ErrShort):
		s.flag(packetLength, maxHeaderSize-1, "")
		return s.closeEarly(data, maxHeaderSize)
	}
	if s.worst == ActionClose {
		return s.closeEarly(data, header.Size)
	}
	if err != nil || len(data) < header.Total() {
		f.Violations = f.Violations[:0]
		s.own.textEnd = s.readTextAhead(data)
		return NeedMore
	}
	s.frame = data[:header.Total()]
	return s.judge()
}

// judge decides on a whole frame.
func (s *step) judge() Verdict {
	f := s.f
	err := f.parse(s.frame, s.c.version)
	parsed := s.checkBody(err)
	if len(f.Violations) > 0 {
		if !parsed {
			s.closeInsteadOfDrop()
		}
		s.attach(s.evidence(err), err != nil)
	}
	if s.worst == ActionClose {
		return s.close()
	}
	f.Verdict, f.Size, f.Bytes = Forward, len(s.frame), s.frame
	s.own.previousSize = uint8(copy(s.own.previous[:], s.frame[:f.Header.Size]))
	if s.worst == ActionDrop || s.releasesWithheld() {
		f.Verdict = Drop
	} else if s.worst == ActionRepair {
		s.repair()
	}
	if f.alias != 0 && f.Verdict == Forward {
		s.restoreTopic()
	}
	// A client's CONNACK, passed on under an exception, must not count as the broker's.
	if mayCarry(f.From, f.Header.Type, s.c.version) {
		s.c.record(f)
	}
	return f.Verdict
}

// checkBody runs the checks on a whole frame, and reports whether all its fields were found.
func (s *step) checkBody(parseErr error) bool {
	f := s.f
	if f.Header.Type == packet.CONNECT && !s.checkProtocol(parseErr) {
		return false
	}
	if f.Header.Padded() {
		s.flagPadded()
	}
	if parseErr != nil && !s.flagUnparsed(parseErr) {
		return false
	}
	f.Readable = true
	if !mayCarry(f.From, f.Header.Type, s.c.version) {
		return true // already reported, and its fields mean nothing here
	}
	if len(s.frame) > maxPropertyBytes && f.From == FromClient && len(f.properties()) > maxPropertyBytes {
		list := f.properties()
		s.flag(propertySize, s.at(list), "The property list has %d bytes; the limit is %d.", len(list), maxPropertyBytes)
		if s.worst == ActionClose {
			return true
		}
	}
	switch f.Header.Type {
	case packet.PUBLISH:
		s.checkPublish()
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		s.checkAck()
	case packet.CONNECT:
		s.checkConnect()
	case packet.CONNACK:
		s.checkConnack()
	case packet.SUBSCRIBE:
		s.checkSubscribe()
	case packet.SUBACK:
		s.checkAnswer(f.Suback.ID, f.Suback.Codes, awaitSuback)
	case packet.UNSUBSCRIBE:
		s.checkUnsubscribe()
	case packet.UNSUBACK:
		s.checkAnswer(f.Unsuback.ID, f.Unsuback.Codes, awaitUnsuback)
	case packet.DISCONNECT:
		s.checkDisconnect()
	case packet.AUTH:
		s.checkAuth()
	case packet.PINGREQ, packet.PINGRESP:
	}
	return true
}

// finding refines a violation that was just added. It does nothing for a repeat.
type finding struct{ v *Violation }

// cite names the statement that fits better than the check's first.
func (n finding) cite(v311, v5 string) {
	if n.v != nil {
		n.v.Spec = statement(n.v.Version, v311, v5)
	}
}

// citeIf is cite under a condition.
func (n finding) citeIf(condition bool, v311, v5 string) {
	if condition {
		n.cite(v311, v5)
	}
}

func (s *step) violation(check *Check) *Violation {
	for i := range s.f.Violations {
		if s.f.Violations[i].Check == check {
			return &s.f.Violations[i]
		}
	}
	return nil
}

// flag adds a violation, unless the frame has failed that check already. An
// empty format stands for the check's summary.
func (s *step) flag(check *Check, offset int, format string, args ...any) finding {
	if s.violation(check) != nil {
		return finding{}
	}
	f := s.f
	v := s.c.Raise(check, f.From, fmt.Sprintf(format, args...))
	v.Offset = offset
	if check != packetType {
		v.Packet = f.Header.Type
	}
	f.Violations = append(f.Violations, v)
	s.worst = max(s.worst, v.Action)
	if f.Header.Type != packet.PUBLISH {
		s.closeInsteadOfDrop()
	}
	return finding{&f.Violations[len(f.Violations)-1]}
}

// closeInsteadOfDrop is for frames that cannot be acknowledged.
func (s *step) closeInsteadOfDrop() {
	for i := range s.f.Violations {
		v := &s.f.Violations[i]
		if v.Enforced == ActionDrop {
			v.Enforced = ActionClose
		}
		if v.Action == ActionDrop {
			v.Action, s.worst = ActionClose, ActionClose
		}
	}
}

// closeEarly closes on a fault in the first headerSize bytes of data.
func (s *step) closeEarly(data []byte, headerSize int) Verdict {
	h := s.f.Header
	whole := h.Size > 0 && len(data) >= h.Total() && s.c.version != 0 && s.violation(packetType) == nil
	if whole && s.f.parse(data[:h.Total()], s.c.version) == nil {
		s.frame = data[:h.Total()]
		s.attach(s.evidence(nil), false)
	} else {
		s.attach(append([]byte(nil), data[:headerSize]...), true)
	}
	return s.close()
}

func (s *step) close() Verdict {
	f := s.f
	for i := range f.Violations {
		if f.Violations[i].Action == ActionClose {
			f.Code = f.Violations[i].Check.code
			break
		}
	}
	if f.From == FromBroker {
		f.Reply = s.c.AppendClose(nil, packet.ServerUnavailable)
	} else if s.violation(connectVersion) == nil || s.frameNamesLevel() {
		f.Reply = s.c.AppendClose(nil, f.Code)
	}
	f.Verdict = Close
	return Close
}

// at returns where a decoded field starts in the frame.
func (s *step) at(field []byte) int { return offsetIn(s.frame, field) }

// bySender picks the statement number that binds the frame's sender.
func (s *step) bySender(client, broker string) string {
	if s.f.From == FromBroker {
		return broker
	}
	return client
}
