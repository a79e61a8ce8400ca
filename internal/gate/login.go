package gate

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The causes of refused logins and ended connections that the gate names.
const (
	brokerLoginRule   = "broker.login"
	unansweredRule    = "login.unanswered"
	upstreamLoginRule = "upstream.login"
	tokenExpiredRule  = "auth.expired"
)

// RefusedLogin is what refused logins are counted by.
type RefusedLogin struct {
	Listener string
	// Cause is the rule or check of the audit record.
	Cause string
}

// RefusedLogins returns the totals since the start.
func (g *Gate) RefusedLogins() map[RefusedLogin]uint64 {
	g.registry.mu.Lock()
	defer g.registry.mu.Unlock()
	return maps.Clone(g.registry.refusedLogins)
}

// loginState is how far a client's CONNECT has come.
type loginState uint8

const (
	loginUnheard loginState = iota
	loginPending
	loginSettled
)

// LoggingIn says that a CONNECT has come. It then ends in Connected, or is audited and counted as refused.
func (p *Peer) LoggingIn() {
	if p.login == loginUnheard {
		p.login, p.entry.since = loginPending, wire.Now()
	}
}

// countIfRefusal takes the first record that turns a CONNECT away as the cause.
func (p *Peer) countIfRefusal(r *audit.Record) {
	if p.login != loginPending || r.Action != ActionDeny && r.Action != validate.ActionClose.String() {
		return
	}
	p.login = loginSettled
	p.gate.registry.mu.Lock()
	defer p.gate.registry.mu.Unlock()
	p.gate.registry.refusedLogins[RefusedLogin{p.client.Listener, r.Rule + r.Check}]++
}

func (p *Peer) countAdmitted() {
	p.login = loginSettled
	p.gate.registry.mu.Lock()
	defer p.gate.registry.mu.Unlock()
	p.accepted = true // under the lock, for learnConnected
	if p.entry.path != 0 {
		p.gate.registry.count(p).Total++
	}
}

// auditUnsettledLogin covers every way in which a CONNECT ends without a record of its own.
func (p *Peer) auditUnsettledLogin(by Party, why string) {
	if p.login == loginPending && by != ByClient {
		p.Deny(packet.CONNECT, unansweredRule, ActionDeny, "The client could not be logged in: "+why+".")
	}
}

// BrokerRefused audits a relayed client's CONNACK.
func (p *Peer) BrokerRefused(reason packet.Code) {
	detail := "The broker refused the CONNECT. Its reason: " + reason.String() + "."
	if reason == packet.UnsupportedProtocolVersion {
		detail += " To have the client translated, set versions on the upstream, as mqttwall doctor prints it."
	}
	p.Deny(packet.CONNECT, brokerLoginRule, ActionDeny, detail)
}

// UpstreamLoginRefused audits that the broker has refused the upstream's login, which is no fault of the client's.
func (p *Peer) UpstreamLoginRefused(reason packet.Code) *Refusal {
	p.gate.troubles.refusedAt.Store(new(time.Now()))
	return p.CannotLogIn(upstreamLoginRule, "The broker refused the upstream's username and password. Its reason: "+reason.String()+".")
}

// loginTroubles are the faults that only the operator can mend.
type loginTroubles struct {
	refusedAt atomic.Pointer[time.Time] // an upstream's login
	loggedAt  atomic.Pointer[time.Time]
}

func recent(at *time.Time) bool { return at != nil && time.Since(*at) < time.Minute }

// UpstreamLoginRefused reports whether a broker has refused its upstream's login in the last minute.
func (g *Gate) UpstreamLoginRefused() bool { return recent(g.troubles.refusedAt.Load()) }

// CannotLogIn audits a refusal that is no fault of the client's, and logs one each minute.
func (p *Peer) CannotLogIn(rule, why string) *Refusal {
	p.Deny(packet.CONNECT, rule, ActionDeny, why)
	if logged := &p.gate.troubles.loggedAt; !recent(logged.Load()) {
		logged.Store(new(time.Now()))
		p.describe(p.gate.log.Error()).Str("reason", why).Msg("logins are failing")
	}
	return &Refusal{Code: packet.ServerUnavailable, Why: why}
}

// EndWithToken has a registered connection end at a time. It is called with no lock held.
func (g *Gate) EndWithToken(p *Peer, at time.Time) {
	g.registry.mu.Lock()
	defer g.registry.mu.Unlock()
	if p.entry.kick == nil {
		return
	}
	p.entry.expiry = time.AfterFunc(time.Until(at), func() {
		g.registry.mu.Lock()
		l := p.live()
		g.registry.mu.Unlock()
		if l.kick != nil {
			g.expel(&l, tokenExpiredRule, "The client's token has expired.", packet.MaximumConnectTime)
		}
	})
}
