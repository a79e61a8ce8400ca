package wsconn

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"math"
	"net"
	"sync"
)

// frameWriter is the transport as the library gets it. It also sends a packet that is written in
// pieces as one frame (RFC 6455, section 5.2). The library would need all of the packet in memory
// for that, and would then show no progress until a slow peer had taken all of it.
type frameWriter struct {
	net.Conn
	// masks is true for the end that dialled.
	masks bool

	// These belong to the one writer of packets.
	missing, sent int
	mask          [4]byte

	mu      sync.Mutex
	inFrame bool
	// control is a pong or a close that waits for the frame's end. Of several pings, only the last
	// needs an answer (section 5.5.3).
	control []byte
}

// Write is for the library, which writes a control frame in one call.
func (w *frameWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inFrame {
		w.control = bytes.Clone(p)
		return len(p), nil
	}
	return w.Conn.Write(p)
}

// begin starts a binary message of size bytes, which pieces must then supply.
func (w *frameWriter) begin(size int) error {
	const finalBinary, length16, length64, masked = 0x82, 126, 127, 0x80
	var header []byte
	switch {
	case size < length16:
		header = []byte{finalBinary, byte(size)}
	case size <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16([]byte{finalBinary, length16}, uint16(size))
	default:
		header = binary.BigEndian.AppendUint64([]byte{finalBinary, length64}, uint64(size))
	}
	if w.masks {
		_, _ = rand.Read(w.mask[:])
		header[1] |= masked
		header = append(header, w.mask[:]...)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inFrame, w.missing, w.sent = true, size, 0
	_, err := w.Conn.Write(header)
	return err
}

// piece sends as much of p as the frame is missing, and returns the rest.
func (w *frameWriter) piece(p []byte) (rest []byte, err error) {
	n := min(len(p), w.missing)
	p, rest = p[:n], p[n:]
	if w.masks {
		p = bytes.Clone(p)
		for i := range p {
			p[i] ^= w.mask[(w.sent+i)%len(w.mask)]
		}
	}
	w.missing, w.sent = w.missing-n, w.sent+n
	if _, err = w.Conn.Write(p); err != nil || w.missing > 0 {
		return rest, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.control != nil {
		_, err = w.Conn.Write(w.control)
	}
	w.inFrame, w.control = false, nil
	return rest, err
}
