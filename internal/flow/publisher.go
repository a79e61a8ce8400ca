package flow

import "slices"

// Publisher is one connection's use of a Window. Whoever serves the connection calls one method at a time.
type Publisher struct {
	Window *Window
	// Wake is called, with no lock held, when a Take that failed would succeed.
	Wake func()

	// engaged spares the window's lock while the publisher has no part in it.
	engaged bool

	// The window's lock guards these. held includes what is granted and not yet taken, and counted
	// is as much of it as still takes up room.
	held, counted, granted int
	generation             uint64
	waits, replaying       bool
}

// Take reports whether one more message may be published. replay says that it was stored during an outage.
func (p *Publisher) Take(replay bool) bool {
	w := p.Window
	w.mu.Lock()
	defer w.mu.Unlock()
	p.engaged, p.replaying = true, replay
	switch {
	case p.granted > 0:
		p.granted--
		return true
	case p.waits:
		return false
	case w.grant(p, 1) == 1: // room is shared out as it comes, so what is left is of no use to those who wait
		return true
	}
	p.waits, w.waiting = true, append(w.waiting, p)
	w.keepTicking()
	return false
}

// InFlight says how many of the publisher's messages the broker has yet to acknowledge. All other
// room that it holds goes back to the window, but for what was granted and waits for its Wake.
func (p *Publisher) InFlight(n int) {
	if !p.engaged {
		return
	}
	w := p.Window
	w.mu.Lock()
	defer w.mu.Unlock()
	if n+p.granted < p.held {
		w.recount(p, n+p.granted)
		w.serve()
	}
	p.engaged = p.held > 0 || p.waits
}

// Woken follows the attempts that a Wake has led to, and gives back the room that they did not use.
func (p *Publisher) Woken() { p.giveBack(false) }

// Leave gives back all, as the connection has ended.
func (p *Publisher) Leave() { p.giveBack(true) }

func (p *Publisher) giveBack(all bool) {
	if !p.engaged {
		return
	}
	w := p.Window
	w.mu.Lock()
	defer w.mu.Unlock()
	w.published -= int64(p.granted)
	if p.replaying {
		w.replay.credit += float64(p.granted)
	}
	w.recount(p, p.held-p.granted)
	if p.granted = 0; all {
		w.recount(p, 0)
		if p.waits {
			w.waiting = slices.DeleteFunc(w.waiting, func(other *Publisher) bool { return other == p })
		}
		p.waits, p.engaged = false, false
	}
	w.serve()
}
