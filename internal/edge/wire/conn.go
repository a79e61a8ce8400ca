package wire

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// transport is the seam between a Conn and whatever moves its bytes. Its methods are called with
// the Conn's lock held, and never block. It reports back through Conn.wrote and Conn.writeFailed,
// with that lock held, and through Conn.deliver and Conn.service, one at a time and without it.
type transport interface {
	write(b []byte)
	backlog() int
	setReading(on bool)
	// unread reports whether anything may have arrived that Conn.deliver has not been given.
	unread() bool
	// progress returns the kernel's count, where there is one.
	progress() (p progress, known bool)
	// closeWrite ends the outgoing stream once the backlog is sent.
	closeWrite()
	close()
	// schedule has Conn.service called soon.
	schedule()
}

// Conn is one attached connection. Its methods are safe from any goroutine, also under a lock that
// the Handler takes: they never call the Handler themselves.
type Conn struct {
	driver    *Driver
	handler   Handler
	transport transport
	framing   *framing // nil unless it is WebSocket
	unread    []byte   // belongs to deliver; nil while idle
	accounted bool     // likewise: the account has some of unread

	undelivered atomic.Bool // bytes have been read that no Received has returned from
	toldClosed  atomic.Bool

	mu       sync.Mutex
	readErr  error // the incoming stream has ended
	cause    error // for Closed
	watchdog *time.Timer
	deadline Instant // of the watchdog; zero when it is off
	account  account

	paused     bool
	offerDue   bool // unread is to be offered without waiting for more
	blocked    bool // Write has reported a backlog
	drainDue   bool
	starvedDue bool
	broken     bool // writing has failed; what the peer sent before is still read
	scheduled  bool
	closing    bool
	aborted    bool
	done       bool
}

// Write sends b, and copies what cannot be sent at once. It returns how many bytes now wait; if
// any do, Drained follows. The caller bounds the backlog, by pausing whatever feeds it. A backlog
// that makes no progress for the write limit closes the Conn. After Close, b is discarded.
func (c *Conn) Write(b []byte) (backlog int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing || c.broken {
		return 0
	}
	switch {
	case len(b) == 0:
	case c.framing != nil:
		c.framing.encoder.Encode(b, c.transport.write)
	default:
		c.transport.write(b)
	}
	return c.noteBacklog()
}

// noteBacklog starts the write limit if a backlog has just begun.
func (c *Conn) noteBacklog() int {
	backlog := c.transport.backlog()
	if backlog > 0 && !c.blocked {
		c.blocked = true
		c.allow(c.writeLimit())
	}
	return backlog
}

// Pause stops reading. The end of the stream is not noticed either, since bytes may precede it.
// A Received that is already under way on another goroutine is not held back.
func (c *Conn) Pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.paused && !c.closing {
		c.paused = true
		c.transport.setReading(false)
	}
}

// Resume offers the unconsumed bytes again, and reads on unless the Handler pauses over those. So
// a Handler that takes a little at each turn is never more than one read behind.
func (c *Conn) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return
	}
	c.paused, c.offerDue = false, true
	c.schedule()
}

// Close sends the backlog, half-closes, and discards input until the peer closes too: a plain
// close with unread input resets the connection, which loses what was sent last and kills some
// brokers. Each stage is bounded in time. Closed follows, once.
func (c *Conn) Close() { c.closeFor(nil) }

func (c *Conn) closeFor(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked(cause)
}

func (c *Conn) closeLocked(cause error) {
	if c.closing {
		return
	}
	c.closing, c.cause = true, cause
	// A gateway in front of a WebSocket server may take a half-close for an abort.
	serverHangsUp := c.framing != nil && !c.broken && c.framing.encoder.Close(c.transport.write)
	if serverHangsUp && c.readErr == nil {
		c.framing.awaitsServer = true
	} else {
		c.transport.closeWrite()
	}
	c.transport.setReading(c.peerMaySend())
	if c.transport.backlog() > 0 {
		c.allow(c.writeLimit())
	} else {
		c.allow(c.driver.linger)
	}
	c.schedule()
}

// peerMaySend reports whether closing the socket now might reset the connection.
func (c *Conn) peerMaySend() bool { return c.readErr == nil || c.framing != nil && c.framing.draining }

// endInput keeps the first cause for which the incoming stream has ended.
func (c *Conn) endInput(cause error) {
	if c.done {
		return
	}
	if c.readErr == nil {
		c.readErr = cause
		if c.framing != nil && c.framing.awaitsServer {
			c.transport.closeWrite()
		}
	}
	c.transport.setReading(c.closing && c.peerMaySend())
	c.schedule()
}

func (c *Conn) abort(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abortLocked(cause)
}

func (c *Conn) abortLocked(cause error) {
	if !c.closing {
		c.closing, c.cause = true, cause
	}
	c.aborted = true
	c.schedule()
}

func (c *Conn) schedule() {
	if !c.scheduled && !c.done {
		c.scheduled = true
		c.transport.schedule()
	}
}

// wrote is the transport's word that n bytes of the backlog went out.
func (c *Conn) wrote(n int) {
	c.account.sent += uint32(n) //nolint:gosec // it may wrap around
	empty := c.transport.backlog() == 0
	if empty {
		c.backlogGone()
	}
	switch {
	case c.done:
	case empty && c.closing:
		c.allow(c.driver.linger)
		c.schedule()
	case empty:
		c.stopWatchdog()
		c.blocked, c.drainDue = false, true
		c.schedule()
	case !c.closing:
		c.allow(c.writeLimit())
	}
}

// writeFailed is the transport's word that it has given up its backlog. Reading goes on, because a
// peer that sent its last packets and hung up must still be heard.
func (c *Conn) writeFailed() {
	if c.backlogGone(); c.broken || c.done {
		return
	}
	c.broken = true
	c.blocked, c.drainDue = false, c.blocked
	c.allow(c.writeLimit())
	c.schedule()
}

func (c *Conn) writeLimit() time.Duration { return time.Duration(c.driver.writeLimit.Load()) }

// allow gives the Conn d to get further.
func (c *Conn) allow(d time.Duration) {
	c.deadline = Now().Add(d)
	if c.watchdog == nil {
		c.watchdog = time.AfterFunc(d, c.expire)
	} else {
		c.watchdog.Reset(d)
	}
}

func (c *Conn) stopWatchdog() {
	if c.watchdog != nil {
		c.watchdog.Stop()
	}
	c.watchdog, c.deadline = nil, 0
}

func (c *Conn) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.deadline == 0 || Now() < c.deadline: // moved while the timer fired
	case c.deadline.Overslept(Now()): // the peer may have made room long ago
		c.allow(StallGrace)
	case c.broken:
		c.abortLocked(net.ErrClosed)
	default:
		c.abortLocked(ErrWriteBlocked)
	}
}
