// Package wsconn carries MQTT over WebSocket as a net.Conn, for both ends.
package wsconn

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/coder/websocket"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// ErrText is returned by Read when the peer sends a text message (MQTT-6.0.0-1).
var ErrText = errors.New("WebSocket text message where MQTT allows only binary ones")

// subprotocols are in order of preference; the second is what 3.1 clients send.
var subprotocols = []string{"mqtt", "mqttv3.1"}

// conn reads messages as one stream, since a peer may split and join packets
// (MQTT-6.0.0-2). It writes one whole packet a message, since many peers cannot
// read anything else. After a read has timed out the stream cannot be continued.
type conn struct {
	// Conn is the transport. It supplies addresses and deadlines.
	net.Conn
	ws     *websocket.Conn
	onText func()

	message io.Reader // the message being read

	writeMu sync.Mutex
	frames  *frameWriter
	header  []byte // the start of a fixed header whose rest is not yet written
}

func newConn(frames *frameWriter, ws *websocket.Conn, onText func()) *conn {
	// Messages are streamed and never held whole; the packet size limit applies.
	ws.SetReadLimit(-1)
	return &conn{Conn: frames.Conn, frames: frames, ws: ws, onText: onText}
}

// Transport returns the connection below, for questions to its socket.
func (c *conn) Transport() net.Conn { return c.Conn }

func (c *conn) Read(p []byte) (int, error) {
	for len(p) > 0 {
		if c.message == nil {
			if err := c.nextMessage(); err != nil {
				return 0, err
			}
		}
		n, err := c.message.Read(p)
		if err == io.EOF { // A wrapped EOF is a message cut short, not its end.
			c.message, err = nil, nil
		}
		if n > 0 || err != nil {
			return n, streamError(err)
		}
	}
	return 0, nil
}

func (c *conn) nextMessage() error {
	kind, message, err := c.ws.Reader(context.Background())
	if err != nil {
		return streamError(err)
	}
	if kind != websocket.MessageBinary {
		if c.onText != nil {
			c.onText()
		}
		_ = c.ws.Close(websocket.StatusUnsupportedData, "MQTT needs binary messages")
		return ErrText
	}
	c.message = message
	return nil
}

// streamError makes a peer that left look as it does on TCP.
func streamError(err error) error {
	if errors.Is(err, io.EOF) || websocket.CloseStatus(err) != -1 {
		return io.EOF
	}
	return err
}

func (c *conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	rest := p
	if len(c.header) > 0 {
		rest, c.header = slices.Concat(c.header, p), nil
	}
	for len(rest) > 0 {
		var err error
		if c.frames.missing > 0 {
			rest, err = c.frames.piece(rest)
		} else {
			rest, err = c.beginPacket(rest)
		}
		if err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// beginPacket sends the packet that b starts with, or begins its frame if it is not all there.
// Bytes that have no framing count as one packet.
func (c *conn) beginPacket(b []byte) (rest []byte, err error) {
	size := len(b)
	switch header, err := packet.ParseHeader(b); {
	case errors.Is(err, packet.ErrShort):
		c.header = bytes.Clone(b)
		return nil, nil
	case err == nil:
		size = header.Total()
	}
	if size > len(b) {
		return b, c.frames.begin(size)
	}
	return b[size:], c.ws.Write(context.Background(), websocket.MessageBinary, b[:size])
}

// CloseWrite sends the closing frame and waits a few seconds at most for the
// peer's. WebSocket has no half-close, so this ends reading too.
func (c *conn) CloseWrite() error {
	return c.ws.Close(websocket.StatusNormalClosure, "")
}

func (c *conn) Close() error {
	// The transport goes first, to end a CloseWrite that is still waiting.
	err := c.Conn.Close()
	_ = c.ws.CloseNow()
	return err
}
