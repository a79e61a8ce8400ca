// Package wire drives sockets for code that is written as a step from bytes in to bytes out.
//
// On Linux, TCP connections, with any TLS and WebSocket on them, are served by a few epoll loops, so an idle
// connection keeps neither a goroutine nor a buffer. Every other connection, and every connection
// on other systems, is served by goroutines of its own. A Handler cannot tell the difference.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Handler is told what happens on a Conn. Its methods are never called concurrently for one Conn.
// They share a goroutine with other connections, so they must not block, though they may take
// short locks. A panic in one of them closes that Conn only.
type Handler interface {
	// Received offers the bytes not consumed so far, which are valid until it returns and may be
	// changed in place. What it leaves is offered again with the next bytes, or on Resume.
	Received(c *Conn, data []byte) (consumed int)
	// Drained says that a backlog which Write reported is gone.
	Drained(c *Conn)
	// Starved says that a large frame has waited a second or two for memory, and waits on.
	Starved(c *Conn)
	// Closed is the last call. The cause is nil after Close, and io.EOF if the peer closed first.
	Closed(c *Conn, cause error)
}

// Causes that a Handler's Closed may be given, beside the network's own errors.
var (
	ErrWriteBlocked = errors.New("the peer stopped reading")
	ErrStopped      = errors.New("mqttwall is stopping")
)

// PanicError is the cause given to Closed after the Handler panicked.
type PanicError struct {
	Value string
	Stack []byte
}

func (e *PanicError) Error() string { return "internal error: " + e.Value }

// Options configure a Driver. The zero value is ready to use.
type Options struct {
	// WriteLimit is how long a backlog may stay without progress. The default is 30 seconds.
	WriteLimit time.Duration
	// Memory is charged for unfinished frames and for backlogs. The default has no limit.
	Memory *budget.Pool
	// Round is how often the connections that hold memory are looked at. The default is a second.
	Round time.Duration
	// Linger is how long a closed Conn waits for the peer to close too. The default is 5 seconds.
	Linger time.Duration
	// Portable serves every connection by goroutines, also where a poller exists.
	Portable bool
	// OnPanic, if set, is told of each panic in a Handler.
	OnPanic func(*PanicError)
}

// Driver serves connections until Stop.
type Driver struct {
	// Lull is heeded by the connections of AttachLulled.
	Lull Lull

	writeLimit, frameLimit, maxFrame atomic.Int64

	memory        *budget.Pool
	withUnread    atomic.Int64 // counts the conns that keep unconsumed bytes
	dismissWarden chan struct{}
	linger        time.Duration
	onPanic       func(*PanicError)
	poller        *poller // nil if there is none

	mu      sync.Mutex
	conns   map[*Conn]struct{}
	stopped bool
	open    sync.WaitGroup // counts conns
}

// NewDriver starts a Driver.
func NewDriver(o Options) (*Driver, error) {
	d := &Driver{linger: cmp.Or(o.Linger, 5*time.Second), onPanic: o.OnPanic, conns: map[*Conn]struct{}{}}
	d.memory, d.dismissWarden = cmp.Or(o.Memory, new(budget.Pool)), make(chan struct{})
	d.SetWriteLimit(o.WriteLimit)
	d.SetFrameLimits(packet.MaxLength, time.Minute)
	if !o.Portable {
		var err error
		if d.poller, err = newPoller(&d.Lull); err != nil {
			return nil, fmt.Errorf("start the socket poller: %w", err)
		}
	}
	go (&warden{driver: d, every: cmp.Or(o.Round, time.Second)}).run(d.dismissWarden)
	return d, nil
}

// SetWriteLimit changes Options.WriteLimit, also for live connections.
func (d *Driver) SetWriteLimit(limit time.Duration) {
	d.writeLimit.Store(int64(cmp.Or(limit, 30*time.Second)))
}

// SetFrameLimits says how large a frame the Handlers will wait for, and for how long a client may
// send nothing in the middle of one.
func (d *Driver) SetFrameLimits(size int, silence time.Duration) {
	d.maxFrame.Store(int64(size))
	d.frameLimit.Store(int64(silence))
}

// Open counts the connections.
func (d *Driver) Open() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns)
}

func (d *Driver) all() []*Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.AppendSeq(make([]*Conn, 0, len(d.conns)), maps.Keys(d.conns))
}

// Attach takes nc over; the caller must not use it again. The Conn starts paused, and pending,
// which is copied, is offered before anything read from nc. For TLS to be polled, the connection
// below it must have come from Wrap, and the handshake must be complete.
func (d *Driver) Attach(nc net.Conn, pending []byte, h Handler) *Conn {
	return d.attach(placement{}, nc, pending, h)
}

// AttachLulled is Attach for a connection whose input may wait during a Lull. It shares no loop with the others.
func (d *Driver) AttachLulled(nc net.Conn, pending []byte, h Handler) *Conn {
	return d.attach(placement{lulled: true}, nc, pending, h)
}

// AttachBeside is Attach for a connection that trades bytes with other: they share a loop, which
// saves waking a second thread.
func (d *Driver) AttachBeside(other *Conn, nc net.Conn, pending []byte, h Handler) *Conn {
	return d.attach(placement{beside: other}, nc, pending, h)
}

// placement says which loops may serve a connection.
type placement struct {
	beside *Conn
	lulled bool
}

func (d *Driver) attach(at placement, nc net.Conn, pending []byte, h Handler) *Conn {
	c := &Conn{driver: d, handler: h, paused: true, unread: append([]byte(nil), pending...)}
	nc, end := c.takeFraming(nc)
	c.undelivered.Store(len(c.unread) > 0)
	_ = nc.SetDeadline(time.Time{}) // on a dead connection, the first read reports the cause
	c.mu.Lock()
	defer c.mu.Unlock()
	admitted := d.admit(c)
	if admitted {
		c.transport = d.poller.adopt(c, nc, at)
	}
	if c.transport == nil {
		c.transport = newStream(c, nc)
	}
	if !admitted {
		c.abortLocked(ErrStopped)
	}
	if c.framing != nil {
		c.heedFrames(end)
	}
	return c
}

func (d *Driver) admit(c *Conn) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped {
		return false
	}
	d.conns[c] = struct{}{}
	d.open.Add(1)
	return true
}

func (d *Driver) forget(c *Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, known := d.conns[c]; known {
		delete(d.conns, c)
		d.open.Done()
	}
}

// Stop closes every connection: in good order until ctx ends, and abruptly after that. When it
// returns, every Handler has had its Closed.
func (d *Driver) Stop(ctx context.Context) {
	d.mu.Lock()
	again := d.stopped
	d.stopped = true
	d.mu.Unlock()

	conns := d.all()
	for _, c := range conns {
		c.closeFor(ErrStopped)
	}
	cancel := context.AfterFunc(ctx, func() {
		for _, c := range conns {
			c.abort(ErrStopped)
		}
	})
	defer cancel()
	d.open.Wait()
	if !again {
		close(d.dismissWarden)
		d.poller.stop()
	}
}
