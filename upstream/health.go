package upstream

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/wait"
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
	// Probing says that a probe is under way, so that Up may be about to change.
	Probing bool
}

type address struct {
	url     *url.URL
	witness Witness
	// hangsUp is since when it has hung up on every handshake, with no connection open.
	hangsUp moment
	// ordered wakes the watcher.
	ordered wait.Signal

	mu    sync.Mutex
	state Health
	// probeDone is nil unless a probe is ordered or under way.
	probeDone chan struct{}
}

func newAddress(target *url.URL) *address {
	// The query of a WebSocket URL may hold a token.
	shown := url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path}
	return &address{url: target, ordered: wait.NewSignal(), state: Health{URL: shown.String(), Up: true, Since: time.Now()}}
}

func (a *address) health() Health {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.state
	h.Probing = a.probeDone != nil
	return h
}

// orderProbe returns a channel that is closed when the probe is over. One that is under way will do.
func (a *address) orderProbe() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.probeDone == nil {
		a.probeDone = make(chan struct{})
		a.ordered.Send()
	}
	return a.probeDone
}

func (a *address) endProbe() {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.probeDone)
	a.probeDone = nil
}

// awaitProbe keeps a client from finding a small broker's last place taken by a probe.
func (a *address) awaitProbe(ctx context.Context) {
	const patience = 250 * time.Millisecond
	a.mu.Lock()
	done, up := a.probeDone, a.state.Up
	a.mu.Unlock()
	if done == nil || !up {
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(patience):
	}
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

// ReportAnswer says that one of Addresses has sent a CONNACK.
func (u *Upstream) ReportAnswer(address string) {
	u.Witness(address).Heard()
	if a := u.pool.Load().find(address); a != nil && a.witness.silent.Swap(false) {
		u.observe(a, nil)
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
