package upstream

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Health is what is known of one address. It counts as up until a dial or a
// probe fails.
type Health struct {
	URL string
	Up  bool
	// Since is when Up last changed, and Checked when the address was last
	// tried; Checked is zero if it never was.
	Since, Checked time.Time
	// Err is why the address is down.
	Err error
}

type address struct {
	url   *url.URL
	mu    sync.Mutex
	state Health
	// silent says that it takes connections and leaves MQTT unanswered.
	silent atomic.Bool
}

func newAddress(target *url.URL) *address {
	// The query of a WebSocket URL may hold a token.
	shown := url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path}
	return &address{url: target, state: Health{URL: shown.String(), Up: true, Since: time.Now()}}
}

func (a *address) health() Health {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

// Health returns the state of each address, in the configured order.
func (u *Upstream) Health() []Health {
	var all []Health
	for _, a := range u.pool.Load().addresses {
		all = append(all, a.health())
	}
	return all
}

// Up reports whether any address is up.
func (u *Upstream) Up() bool {
	return slices.ContainsFunc(u.Health(), func(h Health) bool { return h.Up })
}

// ErrSilent is why an address is down that takes connections and does not answer, as a frozen broker does.
var ErrSilent = errors.New("the broker does not answer")

// ReportSilent says that one of Addresses has left a packet unanswered for too long. It counts as
// down until ReportAnswer, or until it answers the CONNECT of a probe.
func (u *Upstream) ReportSilent(address string) { u.report(address, ErrSilent) }

// ReportAnswer says that one of Addresses has sent a CONNACK.
func (u *Upstream) ReportAnswer(address string) { u.report(address, nil) }

func (u *Upstream) report(address string, err error) {
	p := u.pool.Load()
	if i := slices.Index(p.names, address); i >= 0 && p.addresses[i].silent.Swap(err != nil) != (err != nil) {
		u.observe(p.addresses[i], err)
	}
}

// observe records the outcome of a dial or a probe.
func (u *Upstream) observe(a *address, err error) {
	a.mu.Lock()
	changed := a.state.Up != (err == nil)
	a.state.Up, a.state.Err, a.state.Checked = err == nil, err, time.Now()
	if changed {
		a.state.Since = a.state.Checked
	}
	state := a.state
	a.mu.Unlock()
	if changed && u.hooks.HealthChanged != nil {
		u.hooks.HealthChanged(u.name, state)
	}
}

func (u *Upstream) startChecks(p *pool) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var checks sync.WaitGroup
	for _, a := range p.addresses {
		checks.Go(func() { u.watch(ctx, p, a) })
	}
	return func() {
		cancel()
		checks.Wait()
	}
}

// watch probes one address, never with two connections at once.
func (u *Upstream) watch(ctx context.Context, p *pool, a *address) {
	for {
		if p.needsProbe(a.health()) {
			err := p.probe(ctx, a.url, a.silent.Load())
			if ctx.Err() != nil {
				return
			}
			if err == nil {
				a.silent.Store(false)
			}
			u.observe(a, err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.HealthInterval):
		}
	}
}

func (p *pool) needsProbe(h Health) bool {
	switch {
	case !h.Up || p.HealthCheck == CheckMQTT:
		return true
	case p.HealthCheck == CheckAuto && len(p.addresses) == 1:
		// Once, so that a wrong address shows at the start, not when a device first needs it.
		return h.Checked.IsZero()
	default:
		return time.Since(h.Checked) >= p.HealthInterval
	}
}
