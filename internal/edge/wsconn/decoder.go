package wsconn

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/gobwas/ws"
)

var (
	// ErrText ends the stream when the peer sends a text message (MQTT-6.0.0-1).
	ErrText = errors.New("WebSocket text message where MQTT allows only binary ones")
	// ErrBadFrame is wrapped around what RFC 6455 forbids in a frame's header.
	ErrBadFrame = errors.New("invalid WebSocket frame")
)

// Decoder reads messages as one stream, since a peer may split and join packets (MQTT-6.0.0-2).
// It keeps no byte of a message, so a frame's declared length costs nothing.
type Decoder struct {
	state ws.State

	// start has as much of the next header as has come.
	start   [ws.MaxHeaderSize]byte
	started int
	// The library's arguments would be allocated for each frame if they were local.
	source  bytes.Reader
	scratch [ws.MaxHeaderSize]byte

	frame   ws.Header
	missing int64  // of the frame's payload; zero between frames
	control []byte // the payload so far, if it is a control frame

	owed answers
	end  error
}

// Decode takes the next bytes from the peer, cut anywhere, and overwrites their start with the
// payload among them. Once the stream has ended, each call says why: io.EOF stands for the peer's
// Close frame. The Encoder must Heed the Decoder afterwards.
func (d *Decoder) Decode(data []byte) (payload []byte, end error) {
	payload = data[:0]
	for len(data) > 0 && d.end == nil {
		if d.missing == 0 {
			var begun bool
			if data, begun = d.beginFrame(data); !begun {
				break
			}
		}
		piece := data[:min(int64(len(data)), d.missing)]
		data = data[len(piece):]
		if d.frame.Masked {
			ws.Cipher(piece, d.frame.Mask, int((d.frame.Length-d.missing)%int64(len(d.frame.Mask))))
		}
		d.missing -= int64(len(piece))
		if d.frame.OpCode.IsData() {
			payload = append(payload, piece...)
		} else if d.control = append(d.control, piece...); d.missing == 0 {
			d.endControlFrame()
		}
	}
	return payload, d.end
}

// beginFrame reports false if the header is incomplete, or has ended the stream.
func (d *Decoder) beginFrame(data []byte) (rest []byte, begun bool) {
	taken := copy(d.start[d.started:], data)
	d.source.Reset(d.start[:d.started+taken])
	header, err := ws.ReadHeaderBuffer(&d.source, d.scratch[:])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		d.started += taken
		return nil, false
	}
	if err == nil {
		err = ws.CheckHeader(header, d.state)
	}
	switch {
	case err != nil:
		d.end, d.owed.status = fmt.Errorf("%w: %w", ErrBadFrame, err), ws.StatusProtocolError
		return nil, false
	case header.OpCode == ws.OpText:
		d.end, d.owed.status = ErrText, ws.StatusUnsupportedData
		return nil, false
	case header.OpCode.IsControl():
	case header.Fin:
		d.state = d.state.Clear(ws.StateFragmented)
	default:
		d.state = d.state.Set(ws.StateFragmented)
	}
	d.frame, d.missing, d.started = header, header.Length, 0
	return data[taken-d.source.Len():], true
}

func (d *Decoder) endControlFrame() {
	switch d.frame.OpCode {
	case ws.OpPing:
		d.owed.addPong(d.control)
	case ws.OpClose:
		d.takeClose(d.control)
	}
	d.control = nil
}

// takeClose has the peer's status echoed (RFC 6455, section 5.5.1).
func (d *Decoder) takeClose(body []byte) {
	if len(body) == 0 {
		d.end = io.EOF
		return
	}
	status, reason := ws.ParseCloseFrameData(body) // a body of one byte gives 0, which is invalid
	if err := ws.CheckCloseFrameData(status, reason); err != nil {
		// This is no ErrBadFrame, since the peer is leaving of its own accord.
		d.end, d.owed.status = fmt.Errorf("invalid WebSocket Close frame: %w", err), ws.StatusProtocolError
		return
	}
	d.end, d.owed.status = io.EOF, status
}
