package wire

import (
	"context"
	"io"
	"net"
	"time"
)

// These serve a connection's first exchange, in a goroutine that can wait, before it is attached.

var longAgo = time.Unix(1, 0)

// ReadUntil reads until enough reports true of all that has come. If ctx ends first it returns
// that error, and nc cannot be read any more. The room for the data follows the bytes received.
func ReadUntil(ctx context.Context, nc net.Conn, enough func(data []byte) bool) (data []byte, err error) {
	const firstRead = 512
	inTime := context.AfterFunc(ctx, func() { _ = nc.SetReadDeadline(longAgo) })
	for done := false; !done && err == nil; {
		if len(data) == cap(data) {
			data = append(make([]byte, 0, max(firstRead, 2*len(data))), data...)
		}
		var n int
		n, err = io.ReadAtLeast(nc, data[len(data):cap(data)], 1)
		data = data[:len(data)+n]
		done = err == nil && enough(data)
	}
	if !inTime() {
		return data, ctx.Err()
	}
	return data, err
}

// Write sends b. If ctx ends while that blocks, it gives up, and nc cannot be written any more.
func Write(ctx context.Context, nc net.Conn, b []byte) error {
	defer context.AfterFunc(ctx, func() { _ = nc.SetWriteDeadline(longAgo) })()
	_, err := nc.Write(b)
	return err
}

// Dismiss closes nc as Conn.Close does, so that its last words are not lost to a reset. It returns
// at once, and calls onClose, if that is set, when nc is gone.
func (d *Driver) Dismiss(nc net.Conn, lastWords []byte, onClose func()) {
	c := d.Attach(nc, nil, dismissed(onClose))
	c.Write(lastWords)
	c.Close()
}

// dismissed is the handler of a connection that is only being closed.
type dismissed func()

func (dismissed) Received(*Conn, []byte) int { return 0 }
func (dismissed) Drained(*Conn)              {}
func (dismissed) Starved(*Conn)              {}

func (onClose dismissed) Closed(*Conn, error) {
	if onClose != nil {
		onClose()
	}
}
