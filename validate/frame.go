package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// Verdict says what to do with a frame.
type Verdict uint8

// The verdicts of [Conn.Next].
const (
	// NeedMore means that nothing was consumed: offer the same bytes again, with more.
	NeedMore Verdict = iota
	// Forward means that [Frame.Bytes] may go to the other side.
	Forward
	// Drop means that the frame must not be forwarded but answered: pass it to
	// [Conn.Withhold]. It is a PUBLISH, or the PUBREL of a withheld one.
	Drop
	// Close means that the connection must end, after [Frame.Reply] is sent.
	Close
)

// String returns "need more", "forward", "drop" or "close".
func (v Verdict) String() string {
	return [...]string{"need more", "forward", "drop", "close"}[min(v, Close)]
}

// Frame receives the result of [Conn.Next]. One Frame can serve any number of
// calls and connections. Its slices are views, valid until the input changes
// or Next is called again.
type Frame struct {
	Verdict Verdict
	From    Direction
	// Header is as it arrived. Its Size is 0 while it is incomplete.
	Header packet.Header
	// Size is the number of input bytes consumed: 0 for NeedMore and Close.
	Size int
	// Bytes is the frame to forward. Unless Rewritten, it is the first Size bytes of the input.
	Bytes []byte
	// Rewritten means that Bytes is a new slice: the frame was repaired, or it
	// uses a Topic Alias whose definition was withheld, and now names its topic.
	Rewritten bool
	// Readable means that the decoded packet, and Topic for a PUBLISH, is complete.
	// It is false for a forwarded frame only if a violation was merely logged.
	Readable bool
	// Ambiguous means that the receiver may read a name in this frame otherwise
	// than it is decoded here: it holds a NUL or a misplaced wildcard, and that
	// was merely logged. An access rule cannot safely allow such a frame.
	Ambiguous bool
	// Violations lists every check that the frame failed, each once.
	Violations []Violation
	// Code is, for Close, the 5.0 reason that the sender has earned.
	Code packet.Code
	// Reply is, for Close, the CONNACK or DISCONNECT to send to the client, if
	// any is due. For a fault of the broker it does not blame the client.
	Reply []byte

	// Topic is the topic of a PUBLISH, with its alias resolved.
	Topic []byte

	// Of these, only the one that Header.Type names is set.
	Publish     packet.Publish
	Ack         packet.Ack
	Connect     packet.Connect
	Connack     packet.Connack
	Subscribe   packet.Subscribe
	Suback      packet.Suback
	Unsubscribe packet.Unsubscribe
	Unsuback    packet.Unsuback
	Disconnect  packet.Disconnect
	Auth        packet.Auth

	alias     uint16 // the Topic Alias of a PUBLISH
	duplicate bool   // an earlier copy of this PUBLISH was forwarded
}

// Violation is one failed check. It shares no memory with the input.
type Violation struct {
	Check *Check
	From  Direction
	// Action is what was done, and Enforced what would be done without [Config.Observe].
	Action, Enforced Action
	Version          packet.Version // 0 if not known yet
	Packet           packet.Type    // 0 if reserved, or if no frame is at fault
	// Spec is the most specific statement in the connection's version, if there is one.
	Spec string
	// Evidence is the start of the frame, at most 256 bytes. Passwords,
	// authentication data and payloads are cut off or overwritten with '*', and
	// so is whatever might be one in a frame that cannot be parsed. When the
	// stream has lost its framing, the previous frame's header stands in front.
	Evidence []byte
	// Offset is the faulty byte, counted from the start of Evidence. It may lie past its end.
	Offset int
	// Detail is a sentence for a person. It quotes no text from the frame.
	Detail string
}

func (f *Frame) reset(from Direction) {
	f.Verdict, f.From, f.Size, f.Code = NeedMore, from, 0, packet.Success
	f.Bytes, f.Reply, f.Topic, f.Violations = nil, nil, nil, f.Violations[:0]
	f.Rewritten, f.Readable, f.Ambiguous, f.duplicate, f.alias = false, false, false, false, 0
}

// parse decodes a whole frame into the field for its type.
func (f *Frame) parse(frame []byte, v packet.Version) error {
	switch f.Header.Type {
	case packet.PUBLISH:
		return f.Publish.Parse(frame, v)
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		return f.Ack.Parse(frame, v)
	case packet.CONNECT:
		return f.Connect.Parse(frame)
	case packet.CONNACK:
		return f.Connack.Parse(frame, v)
	case packet.SUBSCRIBE:
		return f.Subscribe.Parse(frame, v)
	case packet.SUBACK:
		return f.Suback.Parse(frame, v)
	case packet.UNSUBSCRIBE:
		return f.Unsubscribe.Parse(frame, v)
	case packet.UNSUBACK:
		return f.Unsuback.Parse(frame, v)
	case packet.DISCONNECT:
		return f.Disconnect.Parse(frame, v)
	case packet.AUTH:
		return f.Auth.Parse(frame, v)
	default:
		if f.Header.Length > 0 {
			return &packet.Error{Fault: packet.Trailing, Field: "packet", Offset: f.Header.Size}
		}
		return nil
	}
}

// properties returns the decoded packet's own property list.
func (f *Frame) properties() packet.Properties {
	switch f.Header.Type {
	case packet.PUBLISH:
		return f.Publish.Properties
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		return f.Ack.Properties
	case packet.CONNECT:
		return f.Connect.Properties
	case packet.CONNACK:
		return f.Connack.Properties
	case packet.SUBSCRIBE:
		return f.Subscribe.Properties
	case packet.SUBACK:
		return f.Suback.Properties
	case packet.UNSUBSCRIBE:
		return f.Unsubscribe.Properties
	case packet.UNSUBACK:
		return f.Unsuback.Properties
	case packet.DISCONNECT:
		return f.Disconnect.Properties
	case packet.AUTH:
		return f.Auth.Properties
	default:
		return nil
	}
}

// offsetIn returns where a decoded field starts in its frame. A field is a
// plain reslice of the frame, so both reach the same end of capacity.
func offsetIn(frame, field []byte) int { return cap(frame) - cap(field) }
