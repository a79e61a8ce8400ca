package wire

import (
	"fmt"
	"runtime/debug"
)

// This file holds all calls of a Handler. A transport runs them one at a time for each Conn.

// deliver takes the outcome of one read. The bytes belong to the transport.
func (c *Conn) deliver(fresh []byte, err error) {
	if c.framing != nil {
		fresh = c.unframe(fresh)
	}
	c.mu.Lock()
	if err != nil {
		if c.framing != nil {
			c.framing.draining = false
		}
		c.endInput(err)
	}
	c.account.received += uint32(len(fresh)) //nolint:gosec // it may wrap around
	closing, paused := c.closing, c.paused
	c.mu.Unlock()

	switch {
	case closing || len(fresh) == 0:
	case paused:
		c.undelivered.Store(true)
		c.keep(fresh)
		c.accountUnread(false)
	case len(c.unread) > 0:
		c.keep(fresh)
		c.offerUnread()
	default:
		if rest := fresh[c.offer(fresh):]; len(rest) > 0 {
			c.keep(rest)
			c.accountUnread(false)
		}
	}
}

// offerUnread lets a large frame's buffer go with the frame, without copying a whole read anew
// for each small frame that is taken from it.
func (c *Conn) offerUnread() {
	consumed := c.offer(c.unread)
	if c.unread = c.unread[consumed:]; consumed >= len(c.unread) {
		c.unread = append([]byte(nil), c.unread...)
	}
	c.accountUnread(consumed > 0)
}

func (c *Conn) offer(data []byte) (consumed int) {
	defer c.contain()
	c.undelivered.Store(true)
	n := c.handler.Received(c, data)
	c.undelivered.Store(false)
	if n < 0 || n > len(data) {
		panic(fmt.Sprintf("consumed %d of %d bytes", n, len(data)))
	}
	return n
}

// service does what Conn's methods have left to be done outside their callers' locks.
func (c *Conn) service() {
	c.mu.Lock()
	drained, starved, closing := c.drainDue && !c.closing, c.starvedDue && !c.closing, c.closing
	c.scheduled, c.drainDue, c.starvedDue = false, false, false
	if c.framing != nil {
		c.sendPongs()
	}
	c.mu.Unlock()

	if closing {
		c.accountUnread(true)
	}
	if starved {
		c.tellStarved()
	}
	if drained {
		c.tellDrained()
	}
	if c.takeOffer() {
		if len(c.unread) > 0 {
			c.offerUnread()
		}
		c.readOn()
	}
	if c.settle() {
		c.accountUnread(true)
		c.tellClosed()
	}
}

func (c *Conn) takeOffer() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := c.offerDue && !c.paused && !c.closing
	c.offerDue = false
	return due
}

// readOn completes a Resume, unless a Pause or another Resume has come since.
func (c *Conn) readOn() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readIfWanted()
}

func (c *Conn) readIfWanted() {
	if !c.paused && !c.offerDue && !c.closing && !c.account.waits {
		c.transport.setReading(c.readErr == nil)
	}
}

// settle acts on the end of the incoming stream once all before it has been offered, and reports
// whether the connection has just been closed for good.
func (c *Conn) settle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done {
		return false
	}
	if c.readErr != nil && !c.paused && !c.offerDue {
		c.closeLocked(c.readErr)
	}
	finished := c.closing && !c.peerMaySend() && c.transport.backlog() == 0
	if !finished && !c.aborted {
		return false
	}
	c.done = true
	c.stopWatchdog()
	c.transport.close()
	c.backlogGone()
	return true
}

func (c *Conn) tellDrained() {
	defer c.contain()
	c.handler.Drained(c)
}

func (c *Conn) tellStarved() {
	defer c.contain()
	c.handler.Starved(c)
}

func (c *Conn) tellClosed() {
	defer c.driver.forget(c)
	defer c.toldClosed.Store(true)
	defer c.contain()
	c.handler.Closed(c, c.cause)
}

// contain, deferred, turns a panic into the end of this connection.
func (c *Conn) contain() {
	err := Recovered(recover())
	if err == nil {
		return
	}
	if c.driver.onPanic != nil {
		c.driver.onPanic(err)
	}
	c.closeFor(err)
}

// Recovered describes the result of recover, and returns nil if there was no panic.
func Recovered(value any) *PanicError {
	if value == nil {
		return nil
	}
	return &PanicError{Value: fmt.Sprint(value), Stack: debug.Stack()}
}
