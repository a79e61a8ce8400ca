package hold

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate/auth"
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
	// ReconnectsPerSecond paces the disconnecting of devices after an outage.
	ReconnectsPerSecond int
	// MaxPerIdentity limits the sessions of one owner, unless it is 0.
	MaxPerIdentity int
	// ConnectTimeout is how long a client waits for its CONNACK at most.
	ConnectTimeout time.Duration
	// Lease is that of a node in a cluster.
	Lease time.Duration
	// The store is full once all queues hold MaxTotalBytes, unless that is 0, or only DiskReserve is free.
	MaxTotalBytes, DiskReserve int64
}

// policy works out what holds for one client today.
type policy struct {
	settings  atomic.Pointer[Settings]
	router    *upstream.Router
	upstreams atomic.Pointer[[]session.Upstream]
}

// update takes new settings. The router has its own already.
func (p *policy) update(settings Settings) {
	p.upstreams.Store(new(describeUpstreams(p.router.All())))
	p.settings.Store(&settings)
}

// loginTimeout leaves a client time to resume without a broker that does not answer.
func (p *policy) loginTimeout() time.Duration {
	return min(dialTimeout, cmp.Or(p.settings.Load().ConnectTimeout/2, dialTimeout))
}

func (p *policy) maxPacketSize() int { return p.settings.Load().Session.MaxPacketSize }

func (p *policy) modeFor(client rules.Client) rules.HoldMode {
	if p.shares(client.Upstream) {
		return rules.HoldAll
	}
	all := p.settings.Load()
	return cmp.Or(all.Rules.For(client).Hold().Mode, all.Mode)
}

func (p *policy) shares(name string) bool {
	up := p.router.Named(name)
	return up != nil && len(up.SharedTopics()) > 0
}

func (p *policy) sessionFor(client rules.Client) session.Settings {
	all := p.settings.Load()
	s, ruled := all.Session, all.Rules.For(client).Hold()
	s.MaxMessages, s.MaxBytes = cmp.Or(ruled.MaxMessages, s.MaxMessages), cmp.Or(ruled.MaxBytes, s.MaxBytes)
	s.MaxAge, s.Expiry = cmp.Or(ruled.MaxAge, s.MaxAge), cmp.Or(ruled.Expiry, s.Expiry)
	s.Shared = p.shares(client.Upstream)
	s.NoLongerHeld = !s.Shared && cmp.Or(ruled.Mode, all.Mode) == rules.HoldNone
	s.Broker, s.NoUpstream = p.limitsOf(client.Upstream), p.router.Named(client.Upstream) == nil
	s.UpstreamLogin = p.hasLogin(client.Upstream)
	return s
}

func (p *policy) hasLogin(name string) bool {
	up := p.router.Named(name)
	return up != nil && up.Login() != nil
}

// chooseLogin comes once the client has its session's upstream, which need not be the one of its route.
func (p *policy) chooseLogin(a *session.Arrival) {
	a.Vouched = auth.Vouches(a.Client.Login)
	a.AsUpstream = a.Vouched && p.hasLogin(a.Client.Upstream)
}

func (p *policy) limitsOf(name string) upstream.Limits {
	if up := p.router.Named(name); up != nil {
		return up.Limits()
	}
	return upstream.DefaultLimits()
}
