package wsconn

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	"github.com/gobwas/ws"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// maxCopied is the longest unmasked payload that is copied, to leave in one write with its header.
	maxCopied = 64 << 10
	// maxPooled is the largest buffer that is used again.
	maxPooled = 256 << 10
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Encoder writes one whole packet a message, since many peers cannot read anything else. A packet
// that comes in pieces is one frame too, and is not gathered. Its methods pass the frames to send,
// which must not keep them.
type Encoder struct {
	masks  bool // for the end that dialled
	closed bool
	mask   [4]byte

	missing, sent int    // of the current frame's payload
	header        []byte // the start of a fixed header whose rest is not yet written

	owed answers
}

// Heed takes over the answers that d has found due.
func (e *Encoder) Heed(d *Decoder) {
	for _, payload := range d.owed.pongs {
		e.owed.addPong(payload)
	}
	e.owed.status, d.owed.pongs = d.owed.status, nil
}

// Encode sends the next bytes of MQTT, and between its packets any pongs that are due. Bytes that
// have no framing count as one packet. After Close it sends nothing.
func (e *Encoder) Encode(b []byte, send func(frames []byte)) {
	if e.closed {
		return
	}
	if len(e.header) > 0 {
		b, e.header = slices.Concat(e.header, b), nil
	}
	out := takeBuffer()
	defer returnBuffer(out)
	for e.addPongs(out); len(b) > 0; e.addPongs(out) {
		if e.missing == 0 && !e.beginPacket(out, b) {
			break
		}
		piece := b[:min(len(b), e.missing)]
		b = b[len(piece):]
		if e.masks || len(piece) <= maxCopied {
			e.addPayload(out, piece)
			continue
		}
		flush(out, send)
		send(piece)
		e.missing -= len(piece)
	}
	flush(out, send)
}

// OwesPong reports whether Encode would send something even without further bytes.
func (e *Encoder) OwesPong() bool { return len(e.owed.pongs) > 0 && e.missing == 0 && !e.closed }

// Close sends the Close frame, once. In the middle of a packet there is no place for one. It reports
// whether the frame went to a server, which is then to close TCP first (RFC 6455, section 7.1.1).
func (e *Encoder) Close(send func(frames []byte)) (serverHangsUp bool) {
	if !e.closed && e.missing == 0 {
		serverHangsUp = e.masks
		out := takeBuffer()
		defer returnBuffer(out)
		e.addPongs(out)
		var reason string
		if e.owed.status == ws.StatusUnsupportedData {
			reason = "MQTT needs binary messages"
		}
		e.addControl(out, ws.OpClose, ws.NewCloseFrameBody(cmp.Or(e.owed.status, ws.StatusNormalClosure), reason))
		flush(out, send)
	}
	e.closed = true
	return serverHangsUp
}

// beginPacket reports false, and keeps b, if that is too short to tell the packet's size.
func (e *Encoder) beginPacket(out *bytes.Buffer, b []byte) bool {
	size := len(b)
	switch header, err := packet.ParseHeader(b); {
	case err == nil:
		size = header.Total()
	case errors.Is(err, packet.ErrShort):
		e.header = bytes.Clone(b)
		return false
	}
	e.addHeader(out, ws.OpBinary, size)
	return true
}

func (e *Encoder) addPongs(out *bytes.Buffer) {
	if !e.OwesPong() {
		return
	}
	for _, payload := range e.owed.pongs {
		e.addControl(out, ws.OpPong, payload)
	}
	e.owed.pongs = nil
}

func (e *Encoder) addControl(out *bytes.Buffer, kind ws.OpCode, payload []byte) {
	e.addHeader(out, kind, len(payload))
	e.addPayload(out, payload)
}

func (e *Encoder) addHeader(out *bytes.Buffer, kind ws.OpCode, size int) {
	if e.masks {
		_, _ = rand.Read(e.mask[:]) // it never fails
	}
	out.Grow(ws.MaxHeaderSize)
	header := ws.Header{Fin: true, OpCode: kind, Masked: e.masks, Mask: e.mask, Length: int64(size)}
	_ = ws.WriteHeaderBuffer(out, header, out.AvailableBuffer()) // there is room, and a Buffer takes all
	e.missing, e.sent = size, 0
}

func (e *Encoder) addPayload(out *bytes.Buffer, piece []byte) {
	out.Write(piece)
	if e.masks {
		ws.Cipher(out.Bytes()[out.Len()-len(piece):], e.mask, e.sent)
	}
	e.missing, e.sent = e.missing-len(piece), e.sent+len(piece)
}

func flush(out *bytes.Buffer, send func([]byte)) {
	if out.Len() > 0 {
		send(out.Bytes())
		out.Reset()
	}
}

func takeBuffer() *bytes.Buffer {
	out, _ := buffers.Get().(*bytes.Buffer)
	return out
}

func returnBuffer(out *bytes.Buffer) {
	if out.Cap() <= maxPooled {
		out.Reset()
		buffers.Put(out)
	}
}
