// Package probe is a raw MQTT client that does nothing unasked: it sends any
// packet or bytes, and shows exactly what comes back.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// The ways in which a wait can end without a packet.
var (
	ErrClosed  = errors.New("the connection was closed")
	ErrTimeout = errors.New("no answer in time")
	ErrGarbled = errors.New("the answer is not MQTT")
)

const (
	defaultTimeout = 30 * time.Second
	// maxHeld bounds the bytes of a frame being read, and of frames set aside.
	maxHeld = 64 << 20
)

// Packet is any packet but CONNECT.
type Packet interface {
	Append(dst []byte, v packet.Version) []byte
}

// Client is one connection. Send, SendRaw, HalfClose and Close may be called beside a
// reader; nothing else is safe for concurrent use.
type Client struct {
	Conn    net.Conn
	Version packet.Version // set by Connect
	Timeout time.Duration  // for each write, and each wait that names no limit

	stream    Stream
	buffer    [4096]byte
	aside     []*Frame
	asideSize int
	lastID    packet.ID
}

// New wraps a connection of any transport.
func New(conn net.Conn) *Client {
	return &Client{Conn: conn, Version: packet.V311, Timeout: defaultTimeout}
}

// Dial opens a TCP connection to host:port.
func Dial(ctx context.Context, addr string) (*Client, error) {
	dialer := net.Dialer{Timeout: defaultTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return New(conn), nil
}

// Send writes packets in one write.
func (c *Client) Send(packets ...Packet) error {
	var data []byte
	for _, p := range packets {
		data = p.Append(data, c.Version)
	}
	return c.SendRaw(data)
}

// SendRaw writes bytes as they are.
func (c *Client) SendRaw(data []byte) error {
	_ = c.Conn.SetWriteDeadline(time.Now().Add(c.Timeout)) // A dead connection fails the write.
	_, err := c.Conn.Write(data)
	return classify(err)
}

func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return ErrTimeout
	case errors.Is(err, io.EOF):
		return ErrClosed
	default:
		return fmt.Errorf("%w: %w", ErrClosed, err)
	}
}

// Next returns the next frame.
func (c *Client) Next() (*Frame, error) { return c.Await(c.Timeout, Any) }

// Expect returns the next frame, and an error if it is of another type.
func (c *Client) Expect(t packet.Type) (*Frame, error) {
	f, err := c.Next()
	if err != nil {
		return nil, fmt.Errorf("waiting for %s: %w", t, err)
	}
	if f.Type != t {
		return f, fmt.Errorf("waiting for %s: got %s", t, f)
	}
	return f, nil
}

// Any matches every frame.
func Any(*Frame) bool { return true }

// OfType matches the frames of one type.
func OfType(t packet.Type) func(*Frame) bool { return func(f *Frame) bool { return f.Type == t } }

// Await returns the first frame that matches. Others are kept, in order, for later calls.
func (c *Client) Await(limit time.Duration, match func(*Frame) bool) (*Frame, error) {
	if i := slices.IndexFunc(c.aside, match); i >= 0 {
		f := c.aside[i]
		c.aside, c.asideSize = slices.Delete(c.aside, i, i+1), c.asideSize-footprint(f)
		return f, nil
	}
	_ = c.Conn.SetReadDeadline(time.Now().Add(limit)) // A dead connection fails the read.
	for {
		f, err := c.read()
		if err != nil || match(f) {
			return f, err
		}
		c.aside, c.asideSize = append(c.aside, f), c.asideSize+footprint(f)
	}
}

func footprint(f *Frame) int { return len(f.Raw) + 1<<10 }

// Aside returns the frames that Await has passed over and not yet returned.
func (c *Client) Aside() []*Frame { return c.aside }

func (c *Client) read() (*Frame, error) {
	for {
		f, err := c.stream.Next(c.Version)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: %w", ErrGarbled, err)
		case c.stream.Pending()+c.asideSize > maxHeld:
			return nil, fmt.Errorf("%w: over %d MiB that nothing asked for", ErrGarbled, maxHeld>>20)
		case f != nil:
			return f, nil
		}
		n, err := c.Conn.Read(c.buffer[:])
		c.stream.Feed(c.buffer[:n])
		if n == 0 && err != nil {
			return nil, classify(err)
		}
	}
}

// AwaitClose waits for the other side to close, and returns the unread frames.
func (c *Client) AwaitClose() ([]*Frame, error) {
	_, err := c.Await(c.Timeout, func(*Frame) bool { return false })
	if errors.Is(err, ErrClosed) {
		err = nil
	}
	return c.aside, err
}

// Drop ends the connection without DISCONNECT. It half-closes and waits for the
// other side's close, because a plain close kills some brokers.
func (c *Client) Drop() {
	if c.HalfClose() {
		_ = c.Conn.SetReadDeadline(time.Now().Add(c.Timeout))
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	c.Close()
}

// HalfClose ends the sending side, and reports whether it could.
func (c *Client) HalfClose() bool {
	half, ok := c.Conn.(interface{ CloseWrite() error })
	return ok && half.CloseWrite() == nil
}

// Close closes the socket at once.
func (c *Client) Close() { _ = c.Conn.Close() }
