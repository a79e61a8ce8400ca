package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

const (
	// Either of these cuts an overload short, so that a binary without budgets spares the machine.
	memoryCap = 2048 * mebibyte
	timeCap   = 4 * time.Minute

	memoryInterval = 10 * time.Millisecond

	ranToItsEnd figure = "ran to its end (1 is yes)"
)

// overload has some clients ask too much of mqttwall, while bystanders go about their business.
type overload struct {
	setup
	// prepare, if set, runs before the servers start, and may add to the setup.
	prepare func(*trial, *setup) error
	// load records its own outcome, also when it fails.
	load func(*trial) error
	// finish, if set, runs once the bystanders have left.
	finish func(*trial) error
}

func (o overload) run(t *trial) error {
	o.overloaded, o.admin = true, true
	if o.prepare != nil {
		if err := o.prepare(t, &o.setup); err != nil {
			return err
		}
	}
	if err := t.start(o.setup); err != nil {
		return err
	}
	bystanders, err := t.startBystanders()
	if err != nil {
		return err
	}
	defer time.AfterFunc(timeCap, func() { t.fail(fmt.Errorf("it took over %s", timeCap)) }).Stop()
	proxyPeak, brokerPeak := t.capMemory(t.proxy, memoryCap), t.capMemory(t.broker, memoryCap)

	err = o.load(t)
	t.stopBystanders(bystanders)
	t.record(peakMemory, proxyPeak()/mebibyte)
	t.record("peak memory of the broker, MiB", brokerPeak()/mebibyte)
	if err == nil && !t.proxy.Running() {
		err = fmt.Errorf("%s has ended", t.proxy.Name())
	}
	if err == nil && o.finish != nil {
		err = o.finish(t)
	}
	return t.recordEnd(err)
}

// recordEnd makes a failure part of the report, so that the other rows still run.
func (t *trial) recordEnd(err error) error {
	if t.ctx.Err() != nil {
		err = context.Cause(t.ctx)
	}
	if err == nil {
		t.record(ranToItsEnd, 1)
		return nil
	}
	t.record(ranToItsEnd, 0)
	_, err = fmt.Fprintf(t.Report, "\n%s was cut short: %v\n", t.label, err)
	return err
}

// capMemory kills a process that passes limit. The function that it returns gives the peak so far.
func (t *trial) capMemory(process *rig.Process, limit float64) func() float64 {
	var highest atomic.Int64
	read := func() float64 {
		if size, err := memory(process.PID(), peak); err == nil { // one that has ended keeps its last figure
			highest.Store(int64(size))
		}
		return float64(highest.Load())
	}
	go func() {
		for read() <= limit {
			if !t.sleep(memoryInterval) {
				return
			}
		}
		t.fail(fmt.Errorf("%s passed %.0f MiB, and was killed", process.Name(), limit/mebibyte))
		process.Kill()
	}()
	return read
}

// patience is how long an overload waits for something that does not move.
func (t *trial) patience() time.Duration { return max(10*time.Second, 2*t.Quiet) }

// follow waits until count reaches want, or has stood still for idle. It returns the count.
func (t *trial) follow(count func() int64, want int, idle time.Duration) int64 {
	last, since := count(), time.Now()
	for last < int64(want) && time.Since(since) < idle && t.sleep(scrapeInterval) {
		if now := count(); now != last {
			last, since = now, time.Now()
		}
	}
	return last
}

// tally follows a count, and records it.
func (t *trial) tally(what string, count *atomic.Int64, want int) {
	t.record(outOf(what, want), float64(t.follow(count.Load, want, t.patience())))
}

func outOf(what string, n int) figure { return figure(fmt.Sprintf("%s, of %d", what, n)) }

// crowd connects n peers.
func (t *trial) crowd(n int, via path, filters ...string) ([]*peer, error) {
	peers := make([]*peer, n)
	return peers, t.each(n, func(i int) (err error) {
		peers[i], err = t.join(via, subscriberID(i), filters...)
		return err
	})
}

// newcomers records how many of some held clients that arrive together are let in. They stay.
func (t *trial) newcomers(n int) {
	var answered, admitted atomic.Int64
	for i := range n {
		go func() {
			if _, err := t.join(heldPath, fmt.Sprint("newcomer-", i)); err == nil {
				admitted.Add(1)
			}
			answered.Add(1)
		}()
	}
	t.follow(answered.Load, n, 2*t.patience())
	t.record(outOf("newcomers admitted", n), float64(admitted.Load()))
}

// noise returns a payload that no store can compress, and that begins with its number.
func noise(n, size int) []byte {
	payload := fmt.Appendf(make([]byte, 0, size), "%d ", n)
	for len(payload) < size {
		payload = append(payload, byte(rand.Uint32()))
	}
	return payload
}

// collect reads until the connection ends, and counts each distinct payload once.
func (p *peer) collect(count *atomic.Int64, acknowledge bool) {
	seen := map[string]bool{}
	for {
		d, err := p.receive()
		if err != nil || acknowledge && p.acknowledge(d) != nil {
			return
		}
		if !seen[string(d.payload)] {
			seen[string(d.payload)] = true
			count.Add(1)
		}
	}
}
