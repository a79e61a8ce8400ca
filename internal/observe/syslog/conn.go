package syslog

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	dialTimeout = 10 * time.Second
	// sendBuffer keeps a backlog in the queue, and out of the kernel, where a break would lose it.
	sendBuffer = 64 << 10
	// UDP has no flow control, and a backlog sent at once would overrun the server's socket.
	datagramBurst = 2 << 10
	datagramPause = time.Millisecond
)

var errHungUp = errors.New("the server closed the connection")

// conn is one connection to the server, or one UDP socket.
type conn struct {
	net.Conn
	datagrams bool
	burst     int // bytes since the last pause
	// broken ends, with the cause, once the server has hung up or refused a datagram.
	broken context.Context
}

// dial returns a connection that is cut when ctx ends.
func dial(ctx context.Context, o *Options) (*conn, error) {
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(dialing, o.Network, o.Address)
	if err != nil {
		return nil, err
	}
	broken, breaks := context.WithCancelCause(ctx)
	context.AfterFunc(broken, func() { socket.Close() })
	c := &conn{Conn: socket, datagrams: o.Network == "udp", broken: broken}
	if tcp, ok := socket.(*net.TCPConn); ok {
		err = tcp.SetWriteBuffer(sendBuffer)
	}
	if err == nil && o.TLS != nil {
		secure := tls.Client(socket, o.TLS)
		c.Conn, err = secure, secure.HandshakeContext(dialing)
	}
	if err != nil {
		breaks(err)
		return nil, err
	}
	// A server says nothing, but only a read shows its end before the next message is lost to it.
	go func() {
		_, err := io.Copy(io.Discard, c.Conn)
		breaks(cmp.Or(err, errHungUp))
	}()
	return c, nil
}

// send writes one datagram (RFC 5426), or the message behind its length (RFC 6587 and 5425).
func (c *conn) send(text []byte) error {
	if !c.datagrams {
		text = fmt.Appendf(nil, "%d %s", len(text), text)
	} else if c.burst += len(text); c.burst > datagramBurst {
		time.Sleep(datagramPause)
		c.burst = len(text)
	}
	_, err := c.Write(text)
	return cmp.Or(context.Cause(c.broken), err)
}
