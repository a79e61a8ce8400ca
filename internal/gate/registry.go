package gate

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Path is how a client is served.
type Path uint8

// The paths.
const (
	Relayed Path = iota + 1
	Held
)

func (p Path) String() string { return [...]string{"", "relayed", "held"}[p] }

// KickFunc ends a connection, giving a 5.0 client the code. It is called on any goroutine with no
// lock held, perhaps after the connection has ended.
type KickFunc func(code packet.Code, why string)

type entry struct {
	kick   KickFunc
	expiry *time.Timer  // nil unless its token ends it
	since  wire.Instant // when its CONNECT came
	path   Path
	ended  bool
}

type registry struct {
	mu            sync.Mutex
	live          map[uint64]*Peer
	counts        map[Lane]*ConnectionCount
	refusedLogins map[RefusedLogin]uint64
}

func (r *registry) init() {
	r.live, r.counts, r.refusedLogins = map[uint64]*Peer{}, map[Lane]*ConnectionCount{}, map[RefusedLogin]uint64{}
}

// Live describes a registered connection.
type Live struct {
	// Serial numbers connections in the order of their arrival, from 1.
	Serial uint64
	Client rules.Client
	Remote netip.AddrPort
	Path   Path
	Since  time.Time

	kick KickFunc
}

// Register lists a client's connection, once, until Ended. A reload, a block or a revocation
// between MayConnect and now has missed it, so the caller follows up with Gate.RejudgeOne, with no
// lock held.
func (p *Peer) Register(path Path, kick KickFunc) {
	r := &p.gate.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.entry.ended || p.entry.kick != nil {
		return
	}
	p.entry = entry{kick: kick, since: cmp.Or(p.entry.since, wire.Now()), path: path}
	r.live[p.serial] = p
	r.count(p).Open++
}

func (p *Peer) unregister() (first bool) {
	r := &p.gate.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.entry.ended {
		return false
	}
	if p.entry.kick != nil {
		delete(r.live, p.serial)
		r.count(p).Open--
	}
	if p.entry.expiry != nil {
		p.entry.expiry.Stop()
	}
	p.entry.ended, p.entry.kick = true, nil
	return true
}

func (p *Peer) live() Live {
	return Live{p.serial, p.client, p.Remote(), p.entry.path, p.entry.since.Time(), p.entry.kick}
}

// Clients returns the live connections in the order of their arrival. To page through them, keep
// the last Serial seen.
func (g *Gate) Clients() []Live {
	g.registry.mu.Lock()
	all := make([]Live, 0, len(g.registry.live))
	for _, p := range g.registry.live {
		all = append(all, p.live())
	}
	g.registry.mu.Unlock()
	slices.SortFunc(all, func(a, b Live) int { return cmp.Compare(a.Serial, b.Serial) })
	return all
}

// Kick ends the connection, giving a 5.0 client the code.
func (l *Live) Kick(code packet.Code, why string) { l.kick(code, why) }

// Expel audits that the named rule no longer admits a live client, and kicks it.
func (g *Gate) Expel(l *Live, rule, why string) {
	g.expel(l, rule, why, packet.NotAuthorized)
}

func (g *Gate) expel(l *Live, rule, why string, code packet.Code) {
	g.record(l.Serial, &l.Client, l.Remote.Port(), audit.Record{
		Event: audit.Denied, Rule: rule, Action: ActionClose, From: audit.FromClient, Detail: why,
	})
	l.kick(code, why)
}

// Rejudge kicks the clients that the rules or the blocks no longer admit.
func (g *Gate) Rejudge() {
	for _, l := range g.Clients() {
		g.rejudge(&l)
	}
}

// RejudgeOne is Rejudge for one Peer. It returns the Peer's listing, if it still has one.
func (g *Gate) RejudgeOne(p *Peer) (l Live, admitted bool) {
	g.registry.mu.Lock()
	l = p.live()
	g.registry.mu.Unlock()
	return l, l.kick != nil && g.rejudge(&l)
}

func (g *Gate) rejudge(l *Live) (admitted bool) {
	if _, blocked := g.Blocks.Match(l.Client); blocked {
		g.Expel(l, guard.BlockRule, blockReason)
		return false
	}
	d := g.Policy().For(l.Client).Connect()
	if !d.Allowed {
		g.Expel(l, d.Rule, d.Reason)
	}
	return d.Allowed
}
