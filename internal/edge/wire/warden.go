package wire

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
)

// Causes for which the warden closes a client's connection.
var (
	ErrFrameStalled = errors.New("the client sent nothing more of a packet that it had begun, for frame_timeout")
	ErrOverBudget   = errors.New("the client held memory that others waited for, and made almost no progress")
)

const (
	// While memory is tight, a client that holds some must move minProgress bytes in each
	// patientRounds. That is what a modem of 2,400 bit/s does.
	patientRounds = 5
	minProgress   = 1 << 10
	// A reader gets longer, since its TCP asks for more only once it has taken a good part of its buffer.
	readerRounds = 15
)

// warden goes round the connections that hold memory, and closes the clients that sit on it. It
// counts rounds and not time, so a stall of mqttwall is held against nobody.
type warden struct {
	driver  *Driver
	every   time.Duration
	watched map[*Conn]watch
}

// watch is what the warden remembers of a connection from its last round.
type watch struct {
	// silent counts the rounds for which received has stayed the same.
	received uint32
	silent   int
	sent     uint32
	// slow counts the rounds since moved was last raised by minProgress.
	moved uint32
	slow  int
	// handled is mqttwall's own count, which moves while it works off what the kernel has buffered.
	handled uint32
	// waited counts the rounds for which it has waited for memory.
	waited int
}

func (w *warden) run(stop <-chan struct{}) {
	for tick := time.Tick(w.every); ; {
		select {
		case <-tick:
			w.round()
		case <-stop:
			return
		}
	}
}

func (w *warden) round() {
	type holder struct {
		conn *Conn
		held int
	}
	var slow []holder
	last, pool := w.watched, w.driver.memory
	if w.watched = nil; pool.Used() == 0 && w.driver.withUnread.Load() == 0 {
		return
	}
	w.watched = map[*Conn]watch{}
	for _, c := range w.driver.all() {
		if held := w.visit(c, last[c]); held > 0 {
			slow = append(slow, holder{c, held})
		}
	}
	slices.SortFunc(slow, func(a, b holder) int { return cmp.Compare(b.held, a.held) })
	for short := pool.Shortfall(); len(slow) > 0 && short >= 0 && pool.Tight(); slow = slow[1:] {
		slow[0].conn.abort(ErrOverBudget)
		short -= int64(slow[0].held)
	}
}

// visit returns how much memory c holds, if it has been too slow with that.
func (w *warden) visit(c *Conn, was watch) (held int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := &c.account
	if c.done || a.held() == 0 && !a.unfinished {
		return 0
	}
	p, known := c.transport.progress()
	if !known {
		p = a.progress
	}
	now := watch{received: p.received, sent: p.sent, moved: p.received + p.sent, handled: a.received + a.sent}
	isClient, owesFrame := a.class == budget.FromClient, a.unfinished && !a.waits && !c.paused && !c.closing
	if isClient && owesFrame && now.received == was.received && now.handled == was.handled {
		now.silent = was.silent + 1
	}
	if isClient && (owesFrame || a.backlog > 0) && now.moved-was.moved < minProgress && now.handled-was.handled < minProgress {
		now.moved, now.slow = was.moved, was.slow+1
	}
	if c.blocked && !c.closing && now.sent != was.sent {
		c.allow(c.writeLimit()) // the socket wakes the writer only once much has gone
	}
	if a.waits {
		now.waited = was.waited + 1
	}
	w.watched[c] = now
	const worthTelling = 2
	switch {
	case time.Duration(now.silent)*w.every >= time.Duration(w.driver.frameLimit.Load()):
		c.closeLocked(ErrFrameStalled)
	case now.slow >= readerRounds, now.slow >= patientRounds && owesFrame:
		return a.held()
	case now.waited == worthTelling:
		c.starvedDue = true
		c.schedule()
	}
	return 0
}
