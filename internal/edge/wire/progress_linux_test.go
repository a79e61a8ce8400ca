package wire

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
)

func TestPartOfATLSRecordCountsAsProgress(t *testing.T) {
	withBudget(t, time.Hour, func(r rig, pool *budget.Pool) {
		c, h, far := r.framed(budget.FromClient, func() {})
		r.send(far, string(largeFrame[:100]))
		r.until("the frame to have its room", func() bool { return pool.Used() > largeSize })
		pool.Charge(poolSize)
		defer pool.Charge(-poolSize)
		below := far
		if secure, ok := far.(*tls.Conn); ok {
			below = secure.NetConn()
		}
		r.send(below, "\x17\x03\x03\x40\x00") // the header of a record of 16 KiB
		received := func() uint32 {
			c.mu.Lock()
			defer c.mu.Unlock()
			p, _ := c.transport.progress()
			return p.received
		}
		rounds := &warden{driver: r.driver, every: time.Second}
		for range 3 * patientRounds {
			before := received()
			r.send(below, string(make([]byte, minProgress/2)))
			r.until("the bytes to arrive", func() bool { return received() > before })
			rounds.round()
		}
		c.Close()
		if cause := await(r.T, h.closed); cause != nil {
			r.Error("it was closed for", cause)
		}
	})
}

func TestAReaderThatTheKernelSeesMoveGetsMoreTime(t *testing.T) {
	withBudget(t, time.Hour, func(r rig, _ *budget.Pool) {
		c, _, far := r.framed(budget.FromClient, func() {})
		defer far.Close()
		r.send(far, "\xc0\x00")
		c.Write(make([]byte, 2*largeSize))
		rounds := &warden{driver: r.driver, every: time.Second}
		r.until("a round to move the deadline while no write does", func() bool {
			state := func() (Instant, uint32) {
				c.mu.Lock()
				defer c.mu.Unlock()
				return c.deadline, c.account.sent
			}
			r.expect(far, string(make([]byte, 4<<10)))
			deadline, sent := state()
			rounds.round()
			later, sentLater := state()
			return later > deadline && sentLater == sent
		})
	})
}
