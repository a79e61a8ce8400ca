package explain

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	bytesPerRow = 16
	maxRows     = 8 // longer frames show only the row with the fault
	// maxFilled bounds the frame that is built to judge one that was cut off.
	maxFilled = 1 << 20
)

var hexSeparators = strings.NewReplacer("0x", "", `\x`, "", ":", "", ",", "")

func parseHex(text string) ([]byte, error) {
	data, err := hex.DecodeString(strings.Join(strings.Fields(hexSeparators.Replace(text)), ""))
	if errors.Is(err, hex.ErrLength) {
		return nil, errors.New("the frame has an odd number of hex digits; each byte needs two")
	}
	if err != nil || len(data) == 0 {
		return nil, unknownSubject(text)
	}
	return data, nil
}

// conversation judges frames that were taken out of their connection.
type conversation struct {
	version packet.Version
	from    validate.Direction
}

// writeFrames explains each frame on its own. A CONNECT sets the version for those behind it.
func writeFrames(w io.Writer, data []byte, opts Options) {
	version := cmp.Or(opts.Version, packet.V311)
	for len(data) > 0 {
		header, err := packet.ParseHeader(data)
		frame := data
		if err == nil {
			frame = data[:min(header.Total(), len(data))]
		}
		var connect packet.Connect
		_ = connect.Parse(frame) // the version is set if it was reached
		version = cmp.Or(connect.Version, version)
		c := conversation{version: version, from: usualSender(header.Type)}
		if opts.From != nil {
			c.from = *opts.From
		}
		if framed := c.write(w, frame); !framed {
			return
		}
		if data = data[len(frame):]; len(data) > 0 {
			fmt.Fprintln(w)
		}
	}
}

func usualSender(t packet.Type) validate.Direction {
	if t == packet.CONNACK || t == packet.SUBACK || t == packet.UNSUBACK || t == packet.PINGRESP {
		return validate.FromBroker
	}
	return validate.FromClient
}

// write explains one frame, and reports whether it makes sense to read on.
func (c conversation) write(w io.Writer, frame []byte) bool {
	header, err := packet.ParseHeader(frame)
	violations, outcome, whole := []validate.Violation(nil), "valid", err == nil && len(frame) == header.Total()
	if whole {
		violations = c.judge(frame, true)
	} else {
		violations, outcome = c.judgeCutOff(frame), "no fault in the bytes given"
	}
	if len(violations) > 0 {
		outcome = fmt.Sprintf("%d finding(s)", len(violations))
	}
	fmt.Fprintf(w, "%v from the %v, MQTT %v: %s\n", header.Type, c.from, c.version, outcome)
	if err == nil && !whole {
		fmt.Fprintf(w, "Only %d of its %d bytes are given.\n", len(frame), header.Total())
	} else if errors.Is(err, packet.ErrShort) {
		fmt.Fprintln(w, "It ends inside its header.")
	}
	for _, v := range violations {
		writeViolation(w, frame, v)
	}
	return !slices.ContainsFunc(violations, func(v validate.Violation) bool { return v.Check.Fixed() })
}

// judge returns the frame's violations, but for those that depend on earlier frames.
func (c conversation) judge(frame []byte, observe bool) []validate.Violation {
	var conn validate.Conn
	conn.Configure(&validate.Config{Observe: observe}, nil)
	header, _ := packet.ParseHeader(frame)
	midway := header.Type != packet.CONNECT || c.from == validate.FromBroker
	if midway {
		c.open(&conn, header.Type != packet.CONNACK)
	}
	var f validate.Frame
	conn.Next(c.from, frame, &f)
	return slices.DeleteFunc(f.Violations, func(v validate.Violation) bool {
		return midway && slices.Contains([]string{"ack.unknown", "alias.unknown", "auth.unexpected"}, v.Check.Name())
	})
}

// open starts a connection on which as much as possible is allowed.
func (c conversation) open(conn *validate.Conn, accepted bool) {
	aliases := packet.Properties{}.WithUint(packet.TopicAliasMaximum, 0xffff)
	connect := packet.Connect{
		Version: c.version, ClientID: []byte("c"),
		Properties: aliases.WithUint(packet.SessionExpiryInterval, 1).WithUint(packet.RequestResponseInformation, 1),
	}
	conn.Note(validate.FromClient, connect.Append(nil))
	if accepted {
		conn.Note(validate.FromBroker, (&packet.Connack{Properties: aliases}).Append(nil, c.version))
	}
}

// judgeCutOff judges the start of a frame, such as an audit record's evidence.
// It fills in the rest in several ways, and keeps what is wrong with all of them.
func (c conversation) judgeCutOff(start []byte) []validate.Violation {
	header, err := packet.ParseHeader(start)
	if err != nil || header.Total() > maxFilled {
		return c.judge(start, false)
	}
	filled := func(filler byte) []validate.Violation {
		return c.judge(slices.Concat(start, bytes.Repeat([]byte{filler}, header.Total()-len(start))), true)
	}
	certain := filled('x')
	for _, filler := range []byte{0x00, 0x80} {
		other := filled(filler)
		certain = slices.DeleteFunc(certain, func(v validate.Violation) bool {
			same := func(o validate.Violation) bool { return o.Check == v.Check && o.Offset == v.Offset }
			return v.Offset >= len(start) || !slices.ContainsFunc(other, same)
		})
	}
	return certain
}

func writeViolation(w io.Writer, frame []byte, v validate.Violation) {
	fmt.Fprintf(w, "\n%v", v.Check)
	if v.Spec != "" {
		fmt.Fprintf(w, " (%s)", v.Spec)
	}
	fmt.Fprintf(w, " at byte %d, default action %v\n  %s\n", v.Offset, v.Enforced, v.Detail)
	// A missing byte is marked just past the last one, which may start a row.
	for row := 0; row < max(len(frame), v.Offset+1); row += bytesPerRow {
		marked := v.Offset >= row && v.Offset < row+bytesPerRow
		if marked || len(frame) <= maxRows*bytesPerRow {
			line := fmt.Sprintf("  %5d  % x", row, frame[min(row, len(frame)):min(row+bytesPerRow, len(frame))])
			fmt.Fprintln(w, strings.TrimRight(line, " "))
		}
		if marked {
			fmt.Fprintf(w, "  %5s  %s^^\n", "", strings.Repeat("   ", v.Offset-row))
		}
	}
}
