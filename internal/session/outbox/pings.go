package outbox

import "time"

// Pings counts the PINGREQs on a connection to the broker. The answer to one shows that the broker
// has taken all that was sent before it.
type Pings struct {
	Sent, Answered uint32
	// Last is when one was last sent while no other was unanswered.
	Last time.Time
}

// Send adds a PINGREQ to c, and returns the value that Answered has once it is answered.
func (p *Pings) Send(c *Conn, now time.Time) uint32 {
	c.SendPingreq()
	if !p.Pending() {
		p.Last = now
	}
	p.Sent++
	return p.Sent
}

// Answer takes a PINGRESP. One that nobody has asked for counts for nothing.
func (p *Pings) Answer() { p.Answered = min(p.Answered+1, p.Sent) }

// Pending reports whether any is unanswered.
func (p *Pings) Pending() bool { return p.Answered < p.Sent }
