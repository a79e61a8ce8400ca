package wire

import (
	"errors"
	"io"
	"net"

	"github.com/mqttwall/mqttwall/internal/edge/wsconn"
)

// framing is the WebSocket layer between a Conn and its transport, which sees only frames.
type framing struct {
	decoder wsconn.Decoder // belongs to deliver
	// The Conn's lock guards the rest.
	encoder wsconn.Encoder
	// draining says that a bad frame has ended the stream, and that the peer may still be sending.
	draining bool
	// awaitsServer says that the Close frame is written, and that the half-close is to follow the server's.
	awaitsServer bool
}

// takeFraming returns the connection below nc's WebSocket layer, if it has one. It adds to the
// unconsumed bytes what that layer has read ahead, which may include the end of the stream.
func (c *Conn) takeFraming(nc net.Conn) (below net.Conn, end error) {
	layer, ok := nc.(*wsconn.Conn)
	if !ok {
		return nc, nil
	}
	below, decoder, encoder, ahead := layer.Detach()
	c.framing = &framing{decoder: decoder, encoder: encoder}
	payload, end := c.framing.decoder.Decode(ahead)
	c.unread = append(c.unread, payload...)
	return below, end
}

// unframe returns the payload among the bytes of one read.
func (c *Conn) unframe(frames []byte) []byte {
	c.mu.Lock()
	closing := c.closing
	c.mu.Unlock()
	if closing { // the transport may no longer decrypt
		return nil
	}
	payload, end := c.framing.decoder.Decode(frames)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heedFrames(end)
	return payload
}

// heedFrames acts on what the decoder has found beside payload.
func (c *Conn) heedFrames(end error) {
	c.framing.encoder.Heed(&c.framing.decoder)
	c.sendPongs()
	if end != nil && c.readErr == nil {
		c.framing.draining = !errors.Is(end, io.EOF) // nothing follows a Close frame
		c.endInput(end)
	}
}

// sendPongs adds nothing to a backlog, so a peer that pings and never reads cannot make one grow.
// The pongs then leave with the next packet, or when the backlog is gone.
func (c *Conn) sendPongs() {
	if c.framing.encoder.OwesPong() && !c.closing && !c.broken && c.transport.backlog() == 0 {
		c.framing.encoder.Encode(nil, c.transport.write)
		c.noteBacklog()
	}
}
