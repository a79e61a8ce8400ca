package guard

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Offence is something that counts toward a ban.
type Offence string

// The offences.
const (
	Violation   Offence = "violations"
	FailedLogin Offence = "failed_logins"
)

// BanSettings say what earns a ban. A zero count turns that offence off.
type BanSettings struct {
	Violations   int
	FailedLogins int
	Window       time.Duration // within which the offences must fall, from the first
	Duration     time.Duration
	Exempt       []netip.Prefix
}

func (s *BanSettings) threshold(o Offence) int {
	if o == Violation {
		return s.Violations
	}
	return s.FailedLogins
}

// Ban keeps a source out for a time.
type Ban struct {
	Network netip.Prefix `json:"network"`
	Offence Offence      `json:"offence"`
	Since   time.Time    `json:"since"`
	Until   time.Time    `json:"until"`
}

// tally counts one offence of one source.
type tally struct {
	since time.Time
	count int
}

// Bans counts offences by source, and bans those that repeat them. It is safe
// for concurrent use.
type Bans struct {
	mu       sync.Mutex
	settings BanSettings
	// The tallies are apart from the bans, so that a crowd of first offenders
	// cannot push a ban out of its table.
	tallies map[Offence]*table[tally]
	bans    *table[Ban]
}

// NewBans returns a table that bans no one until it is configured.
func NewBans() *Bans {
	return &Bans{
		tallies: map[Offence]*table[tally]{Violation: newTable[tally](), FailedLogin: newTable[tally]()},
		bans:    newTable[Ban](),
	}
}

// Configure replaces the settings. Bans for an offence that is now off are lifted.
func (b *Bans) Configure(s BanSettings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = s
	for _, ban := range b.bans.Values() {
		if s.threshold(ban.Offence) == 0 {
			b.bans.Remove(sourceOf(ban.Network.Addr()))
		}
	}
}

// Count notes an offence, and returns the ban if this one earns it.
func (b *Bans) Count(addr netip.Addr, o Offence, now time.Time) (Ban, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, from := &b.settings, sourceOf(addr)
	if s.threshold(o) == 0 || exempt(s.Exempt, addr) || b.holds(from, now) {
		return Ban{}, false
	}
	t, ok := b.tallies[o].Get(from)
	if !ok || now.Sub(t.since) > s.Window {
		t = tally{since: now}
	}
	if t.count++; t.count < s.threshold(o) {
		b.tallies[o].Add(from, t)
		return Ban{}, false
	}
	for _, tallies := range b.tallies {
		tallies.Remove(from)
	}
	ban := Ban{Network: from.network(), Offence: o, Since: now, Until: now.Add(s.Duration)}
	b.bans.Add(from, ban)
	return ban, true
}

// Banned reports whether new connections from addr are to be refused.
func (b *Bans) Banned(addr netip.Addr, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.holds(sourceOf(addr), now) && !exempt(b.settings.Exempt, addr)
}

func (b *Bans) holds(from source, now time.Time) bool {
	ban, ok := b.bans.Get(from)
	if ok && !now.Before(ban.Until) {
		b.bans.Remove(from)
		return false
	}
	return ok
}

// List gives the bans in force, by address.
func (b *Bans) List(now time.Time) []Ban {
	b.mu.Lock()
	bans := b.bans.Values()
	b.mu.Unlock()
	bans = slices.DeleteFunc(bans, func(ban Ban) bool { return !now.Before(ban.Until) })
	slices.SortFunc(bans, func(x, y Ban) int { return x.Network.Addr().Compare(y.Network.Addr()) })
	return bans
}

// Lift ends the ban that covers addr, and reports whether there was one.
func (b *Bans) Lift(addr netip.Addr, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	from := sourceOf(addr)
	return b.holds(from, now) && b.bans.Remove(from)
}
