package upstream

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

// fullPatience is how long a broker that has none of our connections may hang up on all new ones and
// pass for full. A load balancer whose broker has stopped looks the same.
const fullPatience = time.Minute

// judge records the outcome of a dial or a probe, unless a failure has another explanation than a
// broker that is down.
func (u *Upstream) judge(p *pool, a *address, began time.Time, err error) {
	switch {
	case err == nil:
		a.witness.deserted.Store(false)
		a.hangsUp.clear()
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return // this machine is out of files
	case timedOut(err):
		a.witness.GaveUp()
		if err = fmt.Errorf("%w: %w", ErrSilent, err); p.heardSince(a, began) {
			err = nil
		}
	case hungUp(err) && p.HealthCheck != CheckMQTT:
		if a.witness.open.Load() > 0 {
			a.hangsUp.clear()
		} else if !a.hangsUp.isSet() {
			a.hangsUp.mark()
		}
		if a.mayBeFull() {
			err = nil
		}
	}
	u.observe(a, err)
}

// heardSince is always false for CheckMQTT, by which the operator asks for a CONNACK.
func (p *pool) heardSince(a *address, t time.Time) bool {
	return p.HealthCheck != CheckMQTT && a.witness.heard.age() < time.Since(t)
}

// mayBeFull is for an address that has hung up on a handshake.
func (a *address) mayBeFull() bool {
	h := a.health()
	served := h.Up && !h.Checked.IsZero() && !a.witness.deserted.Load()
	return a.witness.open.Load() > 0 || served && !a.hangsUp.olderThan(fullPatience)
}

func timedOut(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
