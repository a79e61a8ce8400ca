package upstream

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"
)

const (
	// watchTick is how often an address's witness is looked at.
	watchTick = 250 * time.Millisecond
	// answerPatience is how long the broker may leave all its connections unanswered before it is probed.
	answerPatience = 2 * time.Second
	// lossPatience lets a client that reconnects after the usual second make the probe needless.
	lossPatience = 1500 * time.Millisecond
	// refusedInterval can be short, since a refused connection reaches no broker.
	refusedInterval = 2 * time.Second
	// quietIntervals is how many health intervals an open connection vouches for a broker that is not
	// heard. By default, that outlasts the usual keep-alives.
	quietIntervals = 10
	// refreshPatience is ample for the probe of a broker that works or has stopped.
	refreshPatience = 500 * time.Millisecond
	// stallLimit is how late a tick has to be to show that this process was not running.
	stallLimit = time.Second
)

// Refresh probes each address that counts as up with no recent sign of life, and waits half a second
// at most for the outcomes. Call it before showing Health to someone. However often it is called, it
// probes an address only once in a HealthInterval.
func (r *Router) Refresh(ctx context.Context) {
	var probes []<-chan struct{}
	for _, u := range r.All() {
		p := u.pool.Load()
		for _, a := range p.addresses {
			if p.isStale(a) {
				probes = append(probes, a.orderProbe())
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	for _, done := range probes {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

func (p *pool) isStale(a *address) bool {
	h := a.health()
	quiet := min(time.Since(h.Checked), a.witness.heard.age())
	if a.witness.open.Load() > 0 {
		quiet /= quietIntervals
	}
	return h.Up && quiet >= p.HealthInterval
}

func (u *Upstream) startChecks(p *pool) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var checks sync.WaitGroup
	for _, a := range p.addresses {
		w := &watcher{upstream: u, pool: p, address: a}
		checks.Go(func() { w.run(ctx) })
	}
	return func() {
		cancel()
		checks.Wait()
	}
}

// watcher decides when one address is probed, which is never with two connections at once.
type watcher struct {
	upstream *Upstream
	pool     *pool
	address  *address
	// probed is when the last probe ended, and doubted when the witness last brought one.
	probed, doubted moment
}

func (w *watcher) run(ctx context.Context) {
	ticks := time.NewTicker(min(watchTick, w.pool.HealthInterval))
	defer ticks.Stop()
	for ctx.Err() == nil {
		h := w.address.health()
		if errors.Is(h.Err, ErrSilent) && w.pool.heardSince(w.address, h.Checked) {
			w.upstream.observe(w.address, nil)
		}
		switch {
		case h.Up && w.inDoubt():
			w.doubted.mark()
			w.probe(ctx, ticks.C, true)
		case h.Probing || w.isDue(h):
			w.probe(ctx, ticks.C, false)
		}
		select {
		case <-ctx.Done():
		case <-ticks.C:
		case <-w.address.ordered:
		}
	}
}

// inDoubt reports whether the connections have seen what a broker that is down would do.
func (w *watcher) inDoubt() bool {
	witness := &w.address.witness
	lost := witness.lost.olderThan(lossPatience)
	if lost && witness.open.Load() == 0 {
		return true // this takes an accepted connection each time, so it at most doubles those
	}
	return (lost || witness.asked.olderThan(answerPatience)) && w.doubted.age() >= w.pool.HealthInterval
}

func (w *watcher) isDue(h Health) bool {
	p := w.pool
	switch waited := w.probed.age(); {
	case errors.Is(h.Err, syscall.ECONNREFUSED):
		return waited >= min(refusedInterval, p.HealthInterval)
	case waited < p.HealthInterval:
		return false
	case !h.Up || p.HealthCheck == CheckMQTT || w.address.witness.silent.Load():
		return true
	case p.HealthCheck == CheckAuto && len(p.addresses) == 1:
		// Once, so that a wrong address shows at the start, not when a device first needs it.
		return h.Checked.IsZero()
	default:
		return time.Since(h.Checked) >= p.HealthInterval
	}
}

// probe stays ordered if it has no outcome, and so is made again.
func (w *watcher) probe(ctx context.Context, ticks <-chan time.Time, inDoubt bool) {
	a, began := w.address, time.Now()
	a.orderProbe()
	a.witness.forgetDoubts()
	outcome := make(chan error, 1)
	go func() { outcome <- w.pool.probe(ctx, a.url, a.witness.silent.Load(), inDoubt) }()
	stalled, err := awaitOutcome(outcome, ticks)
	if ctx.Err() != nil || stalled && timedOut(err) {
		return
	}
	if err == nil {
		a.witness.silent.Store(false)
	}
	w.upstream.judge(w.pool, a, began, err)
	w.probed.mark()
	a.endProbe()
}

// awaitOutcome also reports whether this process stood still meanwhile, which is not the broker's silence.
func awaitOutcome(outcome <-chan error, ticks <-chan time.Time) (stalled bool, _ error) {
	for last := time.Now(); ; last = time.Now() {
		select {
		case err := <-outcome:
			return stalled || time.Since(last) > stallLimit, err
		case <-ticks:
			stalled = stalled || time.Since(last) > stallLimit
		}
	}
}
