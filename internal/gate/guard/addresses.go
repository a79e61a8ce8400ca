// Package guard keeps the tables that change as clients come and go: limits and
// bans by address, each client's rates and subscriptions, and the operator's
// blocks. Callers pass the time in, and every table is bounded.
package guard

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

// AddressLimits are the allowances of one address. Zero is no limit.
type AddressLimits struct {
	MaxConnections    int
	ConnectsPerMinute int
	Exempt            []netip.Prefix
}

// Refusal is why a connection is turned away. It is named after the setting
// behind it, and serves as the rule in an audit record.
type Refusal string

// The refusals. Admitted is none.
const (
	Admitted           Refusal = ""
	Banned             Refusal = "bans"
	TooManyConnections Refusal = "policy.max_connections_per_address"
	ConnectingTooOften Refusal = "policy.connects_per_minute"
)

// Reason explains r to a person.
func (r Refusal) Reason() string {
	switch r {
	case Banned:
		return "the address is banned"
	case TooManyConnections:
		return "the address has too many connections"
	case ConnectingTooOften:
		return "the address connects too often"
	default:
		return ""
	}
}

// Addresses limits connections by source, which is an IPv4 address or an IPv6
// /64. It is safe for concurrent use.
type Addresses struct {
	mu     sync.Mutex
	limits AddressLimits
	// open is bounded by the cap on connections. It is kept while no limit is
	// set too, so that a limit set by a reload counts what is already open.
	open     map[source]int32
	connects *table[bucket]
}

// NewAddresses returns a limiter that admits everyone until it is configured.
func NewAddresses() *Addresses {
	return &Addresses{open: map[source]int32{}, connects: newTable[bucket]()}
}

// Configure replaces the limits and keeps the counts.
func (a *Addresses) Configure(l AddressLimits) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limits = l
}

// Admit counts a new connection. If it is Admitted, the caller must call
// Free once when it ends.
func (a *Addresses) Admit(addr netip.Addr, now time.Time) Refusal {
	a.mu.Lock()
	defer a.mu.Unlock()
	from := sourceOf(addr)
	if !exempt(a.limits.Exempt, addr) {
		if limit := a.limits.MaxConnections; limit > 0 && int(a.open[from]) >= limit {
			return TooManyConnections
		}
		if !a.mayConnect(from, now) {
			return ConnectingTooOften
		}
	}
	a.open[from]++
	return Admitted
}

// mayConnect charges only the attempts that it admits, so that a device that
// keeps trying gets in when its turn comes.
func (a *Addresses) mayConnect(from source, now time.Time) bool {
	if a.limits.ConnectsPerMinute <= 0 {
		return true
	}
	b, _ := a.connects.Get(from)
	if b.take(1, int64(a.limits.ConnectsPerMinute), time.Minute, now) > 0 {
		return false
	}
	a.connects.Add(from, b)
	return true
}

// Free forgets a connection that Admit let in.
func (a *Addresses) Free(addr netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	from := sourceOf(addr)
	if a.open[from]--; a.open[from] <= 0 {
		delete(a.open, from)
	}
}

func exempt(networks []netip.Prefix, addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(addr) })
}
