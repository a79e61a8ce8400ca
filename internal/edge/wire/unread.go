package wire

// Unread reports whether bytes, or the end of the stream, have arrived that the Handler has not yet
// been given. Ask it before taking a peer for silent: mqttwall itself may have been stalled. Bytes
// count until the Received that brings them has returned, so the answer holds under a lock for
// which that call is waiting. Bytes that Received left unconsumed do not count.
//
// True means "ask again soon", and not that the peer was heard: it is also the answer for a moment
// after a read, and while a connection that is not polled is paused. Where the socket is out of reach,
// as below TLS that is not on a connection from Wrap, bytes that no read has returned yet are missed.
func (c *Conn) Unread() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.readErr != nil:
		return !c.toldClosed.Load()
	case c.closing:
		return false
	default:
		return c.transport.unread() || c.undelivered.Load()
	}
}
