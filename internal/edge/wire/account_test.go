package wire

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	poolSize  = 5 << 20 // of which clients may fill 3 MiB
	largeSize = 1 << 20
)

var largeFrame = (&packet.Publish{Topic: []byte("t"), Payload: make([]byte, largeSize)}).Append(nil, packet.V311)

// withBudget runs a test for each kind, with a pool of its own that must be empty in the end.
func withBudget(t *testing.T, round time.Duration, test func(r rig, pool *budget.Pool)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			pool := new(budget.Pool)
			pool.SetLimit(poolSize)
			r := newRig(t, k, Options{Memory: pool, Round: round, Linger: time.Millisecond})
			test(r, pool)
			if r.driver.Stop(t.Context()); pool.Used() != 0 || pool.Waiting() != 0 || r.driver.withUnread.Load() != 0 {
				t.Errorf("%d bytes are still charged, and %d wait", pool.Used(), pool.Waiting())
			}
		})
	}
}

// framed attaches a connection of a class, and reports each whole frame.
func (r rig) framed(class budget.Class, whole func()) (*Conn, *spy, net.Conn) {
	c, h, far := r.attach("", func(_ *Conn, data []byte) (consumed int) {
		for size := frameSize(data); size > 0 && consumed+size <= len(data); size = frameSize(data[consumed:]) {
			consumed += size
			whole()
		}
		return consumed
	})
	c.SetClass(class)
	c.Resume()
	r.Cleanup(func() { _ = far.Close() })
	return c, h, far
}

func sendAside(far net.Conn, data []byte) { go func() { _, _ = far.Write(data) }() }

func (r rig) until(what string, holds func() bool) {
	r.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			r.Fatal("timed out waiting for", what)
		}
	}
}

func TestLargeFramesTakeTurnsAndAllArrive(t *testing.T) {
	withBudget(t, time.Hour, func(r rig, pool *budget.Pool) {
		const clients = 12
		var frames, overdrawn atomic.Int64
		var fars []net.Conn
		for range clients {
			_, _, far := r.framed(budget.FromClient, func() {
				if frames.Add(1); pool.Used() > poolSize {
					overdrawn.Store(pool.Used())
				}
			})
			r.send(far, string(largeFrame[:100]))
			fars = append(fars, far)
		}
		r.until("all but two to wait", func() bool { return pool.Waiting() == clients-2 })

		small := make(chan struct{}, 1)
		_, _, far := r.framed(budget.FromClient, func() { small <- struct{}{} })
		r.send(far, "\x30\x03\x00\x01t")
		await(r.T, small)

		for _, far := range fars {
			sendAside(far, largeFrame[100:])
		}
		r.until("all frames", func() bool { return frames.Load() == clients })
		if overdrawn.Load() > 0 {
			r.Errorf("%d bytes were in use", overdrawn.Load())
		}
	})
}

func TestAStalledClientMakesWayButALinkDoesNot(t *testing.T) {
	withBudget(t, 5*time.Millisecond, func(r rig, pool *budget.Pool) {
		r.driver.SetFrameLimits(packet.MaxLength, time.Hour)
		arrived := make(chan struct{}, 2)
		_, _, link := r.framed(budget.Link, func() { arrived <- struct{}{} })
		_, stalled, client := r.framed(budget.FromClient, func() {})
		r.send(link, string(largeFrame[:100]))
		r.send(client, string(largeFrame[:100]))
		r.until("both to have their room", func() bool { return pool.Used() > 2*largeSize })

		_, _, next := r.framed(budget.FromClient, func() { arrived <- struct{}{} })
		sendAside(next, largeFrame)
		if cause := await(r.T, stalled.closed); !errors.Is(cause, ErrOverBudget) {
			r.Errorf("it was closed for %v", cause)
		}
		await(r.T, arrived)
		r.send(link, string(largeFrame[100:]))
		await(r.T, arrived)
	})
}

func TestAClientThatDoesNotReadMakesWay(t *testing.T) {
	withBudget(t, 5*time.Millisecond, func(r rig, _ *budget.Pool) {
		c, unread, _ := r.framed(budget.FromClient, func() {})
		if backlog := c.Write(make([]byte, poolSize)); !c.Congested(backlog, 2*poolSize) {
			r.Errorf("a backlog of %d bytes is no congestion", backlog)
		}
		if cause := await(r.T, unread.closed); !errors.Is(cause, ErrOverBudget) {
			r.Errorf("it was closed for %v", cause)
		}
	})
}

// These drive the warden's rounds themselves, so that a busy machine changes nothing.
func TestTheWardenSparesWhoeverMovesOrWaits(t *testing.T) {
	withBudget(t, time.Hour, func(r rig, pool *budget.Pool) {
		rounds := &warden{driver: r.driver, every: time.Second}
		r.driver.SetFrameLimits(packet.MaxLength, 3*time.Second)
		arrived := make(chan struct{}, 2)
		slow, _, modem := r.framed(budget.FromClient, func() { arrived <- struct{}{} })
		sent := 0
		sendMore := func(n int) {
			r.send(modem, string(largeFrame[sent:sent+n]))
			sent += n
			r.until("the bytes to be read", func() bool {
				slow.mu.Lock()
				defer slow.mu.Unlock()
				return int(slow.account.missing) == len(largeFrame)-sent
			})
		}
		sendMore(100)
		pool.Charge(poolSize)
		_, waiting, far := r.framed(budget.FromClient, func() { arrived <- struct{}{} })
		sendAside(far, largeFrame)
		r.until("the second to wait", func() bool { return pool.Waiting() == 1 })
		for range 4 * patientRounds {
			sendMore(minProgress/patientRounds + 1)
			rounds.round()
		}
		await(r.T, waiting.starved)
		pool.Charge(-poolSize)
		r.send(modem, string(largeFrame[sent:]))
		await(r.T, arrived)
		await(r.T, arrived)
	})
}

func TestEvenASmallFrameHasADeadline(t *testing.T) {
	withBudget(t, time.Millisecond, func(r rig, _ *budget.Pool) {
		r.driver.SetFrameLimits(packet.MaxLength, 20*time.Millisecond)
		_, idle, _ := r.framed(budget.FromClient, func() {})
		_, stalled, far := r.framed(budget.FromClient, func() {})
		r.send(far, "\x30")
		if cause := await(r.T, stalled.closed); !errors.Is(cause, ErrFrameStalled) || len(idle.closed) > 0 {
			r.Errorf("it was closed for %v, and %d idle ones with it", cause, len(idle.closed))
		}
	})
}
