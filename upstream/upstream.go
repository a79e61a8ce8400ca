package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Upstream is one broker, or a pool of addresses that stand for one. It is safe
// for concurrent use, and follows the updates of its Router.
type Upstream struct {
	name  string
	hooks Hooks
	pool  atomic.Pointer[pool]
	// stopChecks ends the health checks of the current pool and waits for them.
	stopChecks func()
}

// pool is an upstream's settings between two updates.
type pool struct {
	Config
	addresses []*address
	names     []string // of the addresses, as Upstream.Addresses gives them
}

// Origin is the client on whose behalf a connection is made.
type Origin struct {
	// ClientID picks the address in a spread pool.
	ClientID string
	// Remote, Local and CertName go into the PROXY header, if one is sent.
	Remote, Local netip.AddrPort
	CertName      string
	// TLS says that the client came over TLS, for a PROXY header of version 2. A CertName implies it.
	TLS bool

	probe bool
}

// Name returns the name in the upstream's Config.
func (u *Upstream) Name() string { return u.name }

// Addresses returns those of the upstream's present Config.
func (u *Upstream) Addresses() []string { return slices.Clone(u.pool.Load().names) }

// find undoes identify. It returns nil for a name that the pool lacks.
func (p *pool) find(name string) *address {
	if i := slices.Index(p.names, name); i >= 0 {
		return p.addresses[i]
	}
	return nil
}

func (p *pool) identify(a *address) string { return p.names[slices.Index(p.addresses, a)] }

// Limits returns what the broker can take.
func (u *Upstream) Limits() Limits { return u.pool.Load().Limits }

// CertAsUsername reports whether the caller must send the name in the client's
// certificate as the user name, and refuse clients without one.
func (u *Upstream) CertAsUsername() bool { return u.pool.Load().CertAsUsername }

// SharedTopics returns those of the upstream's present Config. They must not be changed.
func (u *Upstream) SharedTopics() []string { return u.pool.Load().SharedTopics }

// PassesOrigin reports whether the broker is told a client's address and certificate.
func (u *Upstream) PassesOrigin() bool { return u.pool.Load().ProxyProtocol != 0 }

// Dial connects to the first address that answers, trying those known to be
// down last. The connection is ready for a CONNECT, and has a CloseWrite method.
func (u *Upstream) Dial(ctx context.Context, origin Origin) (net.Conn, error) {
	conn, _, err := u.DialAddress(ctx, origin)
	return conn, err
}

// DialAddress is Dial, and also says which of Addresses it has reached.
func (u *Upstream) DialAddress(ctx context.Context, origin Origin) (_ net.Conn, address string, _ error) {
	p := u.pool.Load()
	failure := errors.New("no address")
	for i, a := range p.order(origin.ClientID) {
		a.awaitProbe(ctx)
		began := time.Now()
		conn, err := p.connect(ctx, a.url, origin, u.hooks.WrapTCP)
		if err == nil {
			// Then only a CONNACK shows that the broker serves.
			if p.HealthCheck != CheckMQTT && !a.witness.silent.Load() {
				u.judge(p, a, began, nil)
			}
			return conn, p.identify(a), nil
		}
		if expired(ctx) {
			return nil, "", fmt.Errorf("upstream %s: %w", u.name, err)
		}
		u.judge(p, a, began, err)
		if i > 0 {
			err = fmt.Errorf("%w; %w", failure, err)
		}
		failure = err
	}
	return nil, "", fmt.Errorf("upstream %s: %w", u.name, failure)
}

// order lists the addresses as they should be tried for a client.
func (p *pool) order(clientID string) []*address {
	if len(p.addresses) == 1 {
		return p.addresses
	}
	ranked := slices.Clone(p.addresses)
	if p.Spread && clientID != "" {
		slices.SortFunc(ranked, func(a, b *address) int {
			return cmp.Compare(b.weight(clientID), a.weight(clientID))
		})
	} else if p.Spread {
		// Clients that leave the id to the broker have no session to return to.
		rand.Shuffle(len(ranked), func(i, j int) { ranked[i], ranked[j] = ranked[j], ranked[i] })
	}
	var up, down []*address
	for _, a := range ranked {
		if a.health().Up && !a.witness.silent.Load() {
			up = append(up, a)
		} else {
			down = append(down, a)
		}
	}
	return append(up, down...)
}

// weight is a rendezvous hash: adding or removing an address moves only that
// address's clients. Changing it would move sessions between brokers on upgrade.
func (a *address) weight(clientID string) uint64 {
	sum := sha256.Sum256([]byte(strings.ToLower(a.url.Host) + "\x00" + clientID))
	return binary.BigEndian.Uint64(sum[:])
}

// configure swaps in new settings. Addresses that stay keep their health.
func (u *Upstream) configure(cfg Config) {
	cfg.DialTimeout = cmp.Or(cfg.DialTimeout, defaultDialTimeout)
	cfg.HealthInterval = cmp.Or(cfg.HealthInterval, defaultHealthInterval)
	cfg.Limits = cmp.Or(cfg.Limits, DefaultLimits())
	known := map[string]*address{}
	if old := u.pool.Load(); old != nil {
		u.stopChecks()
		for _, a := range old.addresses {
			known[a.url.String()] = a
		}
	}
	p := &pool{Config: cfg, names: cfg.Addresses()}
	for _, target := range cfg.URLs {
		p.addresses = append(p.addresses, cmp.Or(known[target.String()], newAddress(target)))
	}
	u.pool.Store(p)
	u.stopChecks = u.startChecks(p)
}
