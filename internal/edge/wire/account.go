package wire

import (
	"slices"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// account is a Conn's part in the node's memory budget. The Conn's lock guards it.
//
// A large frame is read only once there is room for all of it. So whoever has begun one can finish
// it, however many others have begun theirs.
type account struct {
	frame *budget.Reservation // for the first frame of unread; nil unless that is large
	// unread and backlog are charged, for what is over budget.Small. The first leaves out what frame covers.
	unread, backlog int32
	// missing is how much of the first frame has yet to come.
	missing int32
	progress
	class budget.Class
	// unfinished says that the Handler waits for the rest of a frame, and waits that frame is not yet granted.
	unfinished, waits bool
}

// SetClass says what the memory is for that c reads into. The default is budget.FromClient, and
// only such a connection is ever closed for being slow with a frame or with memory.
func (c *Conn) SetClass(class budget.Class) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.account.class = class
}

// Congested reports whether a backlog is over usual, or over what a tight budget allows.
func (c *Conn) Congested(backlog, usual int) bool {
	return backlog > usual || backlog > budget.Small && c.driver.memory.Tight()
}

// readLimit returns how many bytes the next read may take.
func (c *Conn) readLimit() int {
	if !c.driver.memory.Tight() {
		return maxRead
	}
	if c.account.frame == nil {
		return budget.Small
	}
	return min(maxRead, budget.Small+int(c.account.missing))
}

// keep adds to the unconsumed bytes. The buffer of a large frame grows in a few steps to just its size.
func (c *Conn) keep(fresh []byte) {
	if need := len(c.unread) + len(fresh); need > cap(c.unread) && need > maxRead {
		if size := frameSize(c.unread); size > len(c.unread) {
			const growth = 4
			c.unread = append(make([]byte, 0, min(growth*need, size+maxRead)), c.unread...)
		}
	}
	c.unread = append(c.unread, fresh...)
}

// frameSize returns what the header at the start of data announces, or 0.
func frameSize(data []byte) int {
	header, err := packet.ParseHeader(data)
	if err != nil {
		return 0
	}
	return header.Total()
}

// accountUnread follows each change of unread. consumed says that its first frame is another than before.
func (c *Conn) accountUnread(consumed bool) {
	a, pool := &c.account, c.driver.memory
	if len(c.unread) == 0 && !c.accounted {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		c.unread, consumed = nil, true
	}
	if consumed && a.frame != nil {
		pool.Free(a.frame)
		a.frame, a.waits = nil, false
	}
	size := frameSize(c.unread)
	a.missing = int32(max(0, size-len(c.unread))) //nolint:gosec // MQTT's largest frame fits
	a.unfinished = len(c.unread) > 0 && !c.paused && !c.offerDue && (size == 0 || a.missing > 0)
	if a.unfinished && size > budget.Small && a.frame == nil {
		r := &budget.Reservation{Class: a.class, Size: min(size, int(c.driver.maxFrame.Load()))}
		r.Granted = func() { c.frameGranted(r) }
		if a.frame, a.waits = r, !pool.Reserve(r); a.waits {
			c.transport.setReading(false)
		}
	}
	// Those who wait are not charged, or enough of them could keep each other waiting for ever.
	uncovered := cap(c.unread)
	if a.frame != nil {
		uncovered -= a.frame.Size
	}
	c.charge(&a.unread, uncovered)
	if has := len(c.unread) > 0; has && !c.accounted {
		c.driver.withUnread.Add(1)
	} else if !has && c.accounted {
		c.driver.withUnread.Add(-1)
	}
	c.accounted = len(c.unread) > 0
}

func (c *Conn) frameGranted(r *budget.Reservation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.account.frame == r {
		c.account.waits = false
		c.readIfWanted()
	}
}

// queue adds to a transport's backlog.
func (c *Conn) queue(backlog, b []byte) []byte {
	if len(backlog)+len(b) > cap(backlog) {
		backlog = slices.Grow(backlog, len(b))
		c.charge(&c.account.backlog, cap(backlog))
	}
	return append(backlog, b...)
}

// backlogGone follows the end of a backlog, whose buffer is kept until then.
func (c *Conn) backlogGone() { c.charge(&c.account.backlog, 0) }

func (c *Conn) charge(charged *int32, bytes int) {
	bytes = max(0, bytes-budget.Small)
	c.driver.memory.Charge(bytes - int(*charged))
	*charged = int32(bytes) //nolint:gosec // a few frames at most
}

// held returns how much memory closing the connection would free.
func (a *account) held() int {
	held := int(a.unread + a.backlog)
	if a.frame != nil && !a.waits {
		held += a.frame.Size
	}
	return held
}
