// Package wsconn carries MQTT over WebSocket, for both ends. The framing is a Decoder and an Encoder,
// which work from memory to memory. A Conn runs them on a blocking connection.
package wsconn

import (
	"bufio"
	"bytes"
	"net"
	"sync"
	"time"

	"github.com/gobwas/ws"
)

// controlLimit is how long a pong or a Close frame may wait for a peer that does not read.
const controlLimit = 5 * time.Second

// Conn is the stream of MQTT inside a WebSocket connection.
type Conn struct {
	// Conn is the transport. It supplies addresses and deadlines.
	net.Conn
	controlLimit time.Duration

	readMu  sync.Mutex
	decoder Decoder
	ahead   []byte // frames that were read with the handshake

	writeMu  sync.Mutex
	encoder  Encoder
	writeErr error
}

// newConn takes what is left in the reader of the handshake.
func newConn(transport net.Conn, handshake *bufio.Reader, side ws.State) *Conn {
	ahead, _ := handshake.Peek(handshake.Buffered()) // that much is there
	return &Conn{
		Conn: transport, controlLimit: controlLimit, ahead: bytes.Clone(ahead),
		decoder: Decoder{state: side}, encoder: Encoder{masks: side.ClientSide()},
	}
}

// Detach hands the connection to a caller that moves the bytes itself, and c must not be used again.
// The Decoder is to be given ahead, even if that is empty, before anything from the transport.
func (c *Conn) Detach() (transport net.Conn, d Decoder, e Encoder, ahead []byte) {
	c.decoder.source.Reset(nil) // or the copy would keep c alive
	return c.Conn, c.decoder, c.encoder, c.ahead
}

// Read also answers pings, and the end of the stream. A peer that has left gives io.EOF, as on TCP.
func (c *Conn) Read(p []byte) (int, error) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	for len(p) > 0 {
		if end := c.decoder.end; end != nil {
			_ = c.sendControl(c.sendClose) // the peer may be gone
			return 0, end
		}
		n, err := c.readFrames(p)
		payload, end := c.decoder.Decode(p[:n])
		if end != nil || len(c.decoder.owed.pongs) > 0 {
			_ = c.sendControl(c.sendPongs) // the next read or write meets the same error
		}
		if len(payload) > 0 || err != nil && end == nil {
			return len(payload), err
		}
	}
	return 0, nil
}

func (c *Conn) readFrames(p []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if c.encoder.closed {
		return 0, net.ErrClosed
	}
	if c.encoder.Encode(p, c.send); c.writeErr != nil {
		return 0, c.writeErr
	}
	return len(p), nil
}

// CloseWrite sends the Close frame. Reading goes on until the peer's comes.
func (c *Conn) CloseWrite() error { return c.sendControl(c.sendClose) }

// sendControl has a limit of its own, since no read deadline can end a write.
func (c *Conn) sendControl(send func()) error {
	defer time.AfterFunc(c.controlLimit, func() { _ = c.Close() }).Stop()
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	send()
	return c.writeErr
}

func (c *Conn) sendPongs() {
	c.encoder.Heed(&c.decoder)
	c.encoder.Encode(nil, c.send)
}

func (c *Conn) sendClose() { c.encoder.Close(c.send) }

// send writes nothing more after a failure, which may have cut a frame short.
func (c *Conn) send(frames []byte) {
	if c.writeErr == nil {
		_, c.writeErr = c.Conn.Write(frames)
	}
}
