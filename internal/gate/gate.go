// Package gate joins the validator, the operator's policy, the audit log and the traffic counters,
// so that relayed and held connections are judged and recorded alike.
package gate

import (
	"fmt"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/gate/learn"
	"github.com/mqttwall/mqttwall/internal/gate/work"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
)

// Gate holds what all connections share. It is safe for concurrent use.
type Gate struct {
	// Bans and Blocks outlive reloads. After adding a block, call Rejudge.
	Bans   *guard.Bans
	Blocks guard.Blocks
	// Learner has the summary of the accepted traffic. To start it afresh, call ResetLearning.
	Learner learn.Learner

	audit     *audit.Log
	history   *timeline.Log // may be nil
	log       zerolog.Logger
	settings  atomic.Pointer[settings]
	changing  sync.Mutex // one change of the settings at a time
	addresses *guard.Addresses
	work      *work.Pool
	serial    atomic.Uint64
	registry  registry
	troubles  loginTroubles
	traffic   [trafficShards]trafficShard
}

// Settings hold from one reload to the next.
type Settings struct {
	Validation validate.Config
	Policy     *rules.Policy
	Addresses  guard.AddressLimits
	Bans       guard.BanSettings
	Learning   learn.Settings
	// CloseOnDeniedPublish applies to 3.x clients, which cannot be told no.
	CloseOnDeniedPublish bool
	// CloseOverRate ends the connection of a client that would otherwise be slowed down.
	CloseOverRate bool
	// AuditConnections has each accepted client's connect and disconnect audited.
	AuditConnections bool
}

// settings are what a Peer is bound to. Replacing them has every Peer bind again.
type settings struct {
	Settings
	recorder trace.Recorder // nil while nobody watches
}

// New returns a Gate.
func New(s Settings, auditLog *audit.Log, log zerolog.Logger) *Gate {
	g := &Gate{Bans: guard.NewBans(), audit: auditLog, log: log, addresses: guard.NewAddresses(), work: work.NewPool(runtime.GOMAXPROCS(0))}
	g.registry.init()
	g.settings.Store(new(settings))
	g.Configure(s)
	return g
}

// Configure replaces the settings. They bind every connection from its next frame on, and clients
// that may no longer connect are kicked.
func (g *Gate) Configure(s Settings) {
	g.addresses.Configure(s.Addresses)
	g.Bans.Configure(s.Bans)
	g.changeSettings(func(next *settings) { next.Settings = s })
	g.configureLearning(s.Learning)
	g.Rejudge()
}

func (g *Gate) changeSettings(change func(*settings)) {
	g.changing.Lock()
	defer g.changing.Unlock()
	next := *g.settings.Load()
	change(&next)
	g.settings.Store(&next)
}

// Policy returns the rules in force.
func (g *Gate) Policy() *rules.Policy { return g.settings.Load().Policy }

// AdmitAddress applies bans and per-address limits to a new connection, and audits a refusal. If
// ok, onClose must be called once when the connection has ended.
func (g *Gate) AdmitAddress(listener string, remote netip.AddrPort) (onClose func(), ok bool) {
	addr, now := remote.Addr(), time.Now()
	refusal := guard.Banned
	if !g.Bans.Banned(addr, now) {
		refusal = g.addresses.Admit(addr, now)
	}
	if refusal != guard.Admitted {
		g.audit.Write(audit.Record{
			Event: audit.Denied, Rule: string(refusal), Action: ActionClose, From: audit.FromClient,
			Listener: listener, Remote: remote, Detail: refusal.Reason(),
		})
		return nil, false
	}
	return func() { g.addresses.Free(addr) }, true
}

// LoginFailed counts a refused login toward a ban of the client's address.
func (p *Peer) LoginFailed() { p.offend(guard.FailedLogin) }

func (p *Peer) offend(offence guard.Offence) {
	if p.link {
		return
	}
	if ban, starts := p.gate.Bans.Count(p.client.Addr, offence, time.Now()); starts {
		p.Record(audit.Record{
			Event: audit.Banned, Rule: "bans." + string(offence), Action: "ban", From: audit.FromClient,
			Detail: fmt.Sprintf("%v is banned until %s.", ban.Network, ban.Until.UTC().Format(time.RFC3339)),
		})
	}
}
