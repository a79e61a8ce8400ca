package hold

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/upstream"
)

// Settings are the operator's choices for all held sessions.
type Settings struct {
	// Mode and Session hold for a client unless Rules say otherwise. The limits of
	// its broker come from its upstream.
	Mode    rules.HoldMode
	Session session.Settings
	Rules   *rules.Policy

	// ReplayWait is how long stored messages wait for an upstream's other links to subscribe again.
	ReplayWait time.Duration
	// The store is full once all queues hold MaxTotalBytes, unless that is 0, or only DiskReserve is free.
	MaxTotalBytes, DiskReserve int64
}

// policy works out what holds for one client today.
type policy struct {
	settings atomic.Pointer[Settings]
	router   *upstream.Router
}

func (p *policy) maxPacketSize() int { return p.settings.Load().Session.MaxPacketSize }

func (p *policy) modeFor(client rules.Client) rules.HoldMode {
	all := p.settings.Load()
	return cmp.Or(all.Rules.For(client).Hold().Mode, all.Mode)
}

func (p *policy) sessionFor(client rules.Client) session.Settings {
	all := p.settings.Load()
	s, ruled := all.Session, all.Rules.For(client).Hold()
	s.MaxMessages, s.MaxBytes = cmp.Or(ruled.MaxMessages, s.MaxMessages), cmp.Or(ruled.MaxBytes, s.MaxBytes)
	s.MaxAge, s.Expiry = cmp.Or(ruled.MaxAge, s.MaxAge), cmp.Or(ruled.Expiry, s.Expiry)
	s.NoLongerHeld = cmp.Or(ruled.Mode, all.Mode) == rules.HoldNone
	s.Broker = upstream.DefaultLimits()
	if up := p.upstreamNamed(client.Upstream); up != nil {
		s.Broker = up.Limits()
	}
	return s
}

// upstreamNamed returns a session's upstream, or nil if the configuration has
// lost it. The only upstream there is may have been renamed, so it serves all.
func (p *policy) upstreamNamed(name string) *upstream.Upstream {
	if up := p.router.Named(name); up != nil {
		return up
	}
	if all := p.router.All(); len(all) == 1 {
		return all[0]
	}
	return nil
}
