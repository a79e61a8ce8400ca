package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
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

// probeDrain bounds the wait for a probed broker to hang up.
const probeDrain = time.Second

func (p *pool) probe(ctx context.Context, target *url.URL, wasSilent bool) error {
	conn, err := p.connect(ctx, target, Origin{probe: true}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if p.HealthCheck == CheckMQTT || wasSilent {
		_ = conn.SetDeadline(time.Now().Add(p.DialTimeout))
		// For a broker that was merely silent, a hang-up is sign of life enough.
		if err = greet(conn); p.HealthCheck != CheckMQTT && !errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil
		}
	}
	// Closing with an answer unread resets the connection, and some brokers die
	// of the SIGPIPE that follows. So half-close, and read to the end.
	if half, ok := conn.(interface{ CloseWrite() error }); ok && ctx.Err() == nil {
		_ = conn.SetDeadline(time.Now().Add(probeDrain))
		_ = half.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	}
	return err
}

// greet logs in without credentials. A refusal shows a working broker as well
// as an acceptance does, unless the broker calls itself unavailable.
func greet(conn net.Conn) error {
	// The id is random so that it evicts no one, and within the 23 letters and
	// digits that every broker takes (MQTT-3.1.3-5).
	connect := packet.Connect{Version: packet.V311, CleanStart: true, KeepAlive: 30, ClientID: []byte("mqttwallprobe" + rand.Text()[:10])}
	if _, err := conn.Write(connect.Append(nil)); err != nil {
		return fmt.Errorf("sending CONNECT: %w", err)
	}
	var frame [4]byte
	if _, err := io.ReadFull(conn, frame[:]); err != nil {
		return fmt.Errorf("waiting for CONNACK: %w", err)
	}
	var connack packet.Connack
	if packet.Type(frame[0]>>4) != packet.CONNACK || connack.Parse(frame[:], packet.V311) != nil {
		return fmt.Errorf("the answer to CONNECT starts with % x, which is no CONNACK", frame)
	}
	switch connack.Code {
	case packet.Success:
		_, _ = conn.Write(new(packet.Disconnect).Append(nil, packet.V311))
	case packet.ConnackCode(packet.V311, packet.ServerUnavailable):
		return errors.New("the broker answers that it is unavailable")
	}
	return nil
}
