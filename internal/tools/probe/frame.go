package probe

import (
	"errors"
	"fmt"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Frame is one packet as it came off the wire. Of the packet fields, only the
// one for its Type is set, and it points into Raw.
type Frame struct {
	packet.Header
	Raw []byte

	Connect     packet.Connect
	Connack     packet.Connack
	Publish     packet.Publish
	Ack         packet.Ack
	Subscribe   packet.Subscribe
	Suback      packet.Suback
	Unsubscribe packet.Unsubscribe
	Unsuback    packet.Unsuback
	Disconnect  packet.Disconnect
	Auth        packet.Auth
}

// String names the packet and shows its first bytes.
func (f *Frame) String() string { return fmt.Sprintf("%s (% .24x)", f.Type, f.Raw) }

// Stream cuts a byte stream into frames. The zero value is ready.
type Stream struct{ pending []byte }

// Feed adds a copy of data to the stream.
func (s *Stream) Feed(data []byte) { s.pending = append(s.pending, data...) }

// Pending returns the number of bytes that are not yet a frame.
func (s *Stream) Pending() int { return len(s.pending) }

// Next returns the next whole frame, which stays valid for good, or nil if more
// bytes are needed. A frame that cannot be parsed comes with an error.
func (s *Stream) Next(v packet.Version) (*Frame, error) {
	header, err := packet.ParseHeader(s.pending)
	if err != nil && !errors.Is(err, packet.ErrShort) {
		return nil, err
	}
	total := header.Total()
	if err != nil || len(s.pending) < total {
		return nil, nil
	}
	f := &Frame{Header: header, Raw: s.pending[:total:total]}
	s.pending = s.pending[total:]
	return f, f.parse(v)
}

func (f *Frame) parse(v packet.Version) error {
	switch f.Type {
	case packet.CONNECT:
		return f.Connect.Parse(f.Raw)
	case packet.CONNACK:
		return f.Connack.Parse(f.Raw, v)
	case packet.PUBLISH:
		return f.Publish.Parse(f.Raw, v)
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		return f.Ack.Parse(f.Raw, v)
	case packet.SUBSCRIBE:
		return f.Subscribe.Parse(f.Raw, v)
	case packet.SUBACK:
		return f.Suback.Parse(f.Raw, v)
	case packet.UNSUBSCRIBE:
		return f.Unsubscribe.Parse(f.Raw, v)
	case packet.UNSUBACK:
		return f.Unsuback.Parse(f.Raw, v)
	case packet.DISCONNECT:
		return f.Disconnect.Parse(f.Raw, v)
	case packet.AUTH:
		return f.Auth.Parse(f.Raw, v)
	case packet.PINGREQ, packet.PINGRESP:
		return nil
	default:
		return fmt.Errorf("packet type %d is reserved", f.Type)
	}
}
