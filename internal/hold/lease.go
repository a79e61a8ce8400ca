package hold

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/audit"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wire"
)

// lease is this node's right to its sessions. It counts as over a fifth before
// the database thinks so, so that devices and links are closed before another
// node opens its own.
type lease struct {
	until  atomic.Int64 // a wire.Instant
	length atomic.Int64 // zero for a lease that lasts for ever
	// term counts leases. A claim made under an earlier one is void.
	term atomic.Uint64
}

func (l *lease) left() time.Duration {
	return time.Duration(l.until.Load() - int64(wire.Now()))
}

func (l *lease) valid() bool {
	return l.until.Load() == math.MaxInt64 || l.left() > 0
}

// shared reports whether other nodes may own sessions.
func (l *lease) shared() bool {
	return l.length.Load() > 0
}

func (m *Manager) renewLease(ctx context.Context) error {
	asked := wire.Now()
	length, err := m.opts.Store.Renew(ctx)
	if err != nil {
		return err
	}
	m.lease.length.Store(int64(length))
	if length == 0 {
		m.lease.until.Store(math.MaxInt64)
	} else {
		m.lease.until.Store(int64(asked.Add(length - length/5)))
	}
	return nil
}

func (m *Manager) keepLease() {
	if !m.lease.shared() {
		return
	}
	wait := time.Duration(m.lease.length.Load()) / 4
	for next := wait; m.pause(min(next, m.lease.left())); {
		// A connection that hangs must leave time to try another.
		ctx, cancel := context.WithTimeout(m.ctx, min(wait, m.lease.left()))
		err := ctx.Err()
		if err == nil {
			err = m.renewLease(ctx)
		}
		cancel()
		switch next = wait; {
		case err == nil || m.ctx.Err() != nil:
		case errors.Is(err, store.ErrLeaseLost) || !m.lease.valid():
			m.loseLease(err)
			m.regainLease()
		default:
			next = storeRetry
		}
	}
}

func (m *Manager) loseLease(cause error) {
	const detail = "this node's lease ran out: it gives up its held sessions until the database answers"
	m.lease.until.Store(0)
	m.mu.Lock()
	m.lease.term.Add(1)
	m.mu.Unlock()
	m.dropAll(store.ErrLeaseLost.Error())
	m.opts.Logger.Error().Err(cause).Msg(detail)
	m.opts.Audit.Write(audit.Record{Event: audit.Session, Rule: "node.lease_lost", Detail: detail})
}

// regainLease starts a new lease that owns nothing. The old one may have
// survived in the database, but the sessions in memory have not.
func (m *Manager) regainLease() {
	for {
		ctx, cancel := context.WithTimeout(m.ctx, time.Duration(m.lease.length.Load())/4)
		err := m.opts.Store.Abandon(ctx)
		if err == nil {
			err = m.renewLease(ctx)
		}
		cancel()
		if err == nil {
			m.opts.Logger.Info().Msg("this node has a lease again")
			m.lookForUnowned()
			return
		}
		if !m.pause(storeRetry) {
			return
		}
	}
}
