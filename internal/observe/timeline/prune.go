package timeline

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/store"
)

// perClass is how many events of each class a client keeps.
const perClass = 100

// pruner keeps each bucket within its share of the limit, and deletes old events.
type pruner struct {
	store  store.History
	limits Limits

	measured bool
	// sizes are estimates, which take each of the other nodes to append as much as this one.
	sizes [store.HistoryBuckets]int64
	processes
	// Each bucket has its turn, even if it does not grow.
	turn    int
	turnDue time.Time
}

func (p *pruner) share() int64 { return p.limits.MaxBytes / store.HistoryBuckets }

func (p *pruner) grown(entries []store.HistoryEntry) {
	for i := range entries {
		p.sizes[entries[i].Bucket] += entries[i].Size() * int64(1+len(p.otherNodes))
	}
}

func (p *pruner) pruneDue(ctx context.Context, now time.Time) (err error) {
	if !p.measured {
		if p.sizes, err = p.store.Sizes(ctx); err != nil {
			return err
		}
		p.measured = true
	}
	if !now.Before(p.turnDue) {
		p.turn, p.turnDue = (p.turn+1)%store.HistoryBuckets, now.Add(min(p.limits.MaxAge, time.Hour)/store.HistoryBuckets)
		others, err := p.store.OtherNodes(ctx)
		if err != nil {
			return err
		}
		if p.otherNodes = others; p.sizes[p.turn] > 0 {
			if err := p.prune(ctx, p.turn, now); err != nil {
				return err
			}
		}
	}
	for bucket, size := range p.sizes {
		if size > p.share() {
			if err := p.prune(ctx, bucket, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// prune leaves a quarter of the share free, so that it is not needed again at once.
func (p *pruner) prune(ctx context.Context, bucket int, now time.Time) error {
	var left int64
	err := p.store.Prune(ctx, bucket, func(entries []store.HistoryEntry) (unwanted []bool) {
		unwanted, left = choose(entries, now.Add(-p.limits.MaxAge), p.share()*3/4, &p.processes)
		return unwanted
	})
	if err == nil {
		p.sizes[bucket] = left
	}
	return err
}

// outline is as much of a stored Event as pruning needs.
type outline struct {
	Time       time.Time      `json:"time"`
	Last       time.Time      `json:"last"`
	Kind       Kind           `json:"event"`
	Node       string         `json:"node"`
	Packet     string         `json:"packet"`
	Connection string         `json:"connection"`
	Remote     netip.AddrPort `json:"remote"`
}

// crowd is the client ids that may all be one client that makes them up. They come from one address,
// and were all never accepted, or accepted once, or more often.
type crowd struct {
	network  netip.Prefix
	connects int
}

type tenant struct {
	crowd crowd
	newer [classes]int
}

// note takes a client's events, latest first. Only an accepted connect moves it to another address.
func (t *tenant) note(e *outline) {
	const regular = 2
	if addr := e.Remote.Addr(); addr.IsValid() && t.crowd.connects == 0 && e.Kind != Kind(audit.Admin) {
		t.crowd.network, _ = addr.Prefix(min(addr.BitLen(), 64)) // an IPv6 host has a whole /64 to choose from
	}
	if e.Kind == Connected {
		t.crowd.connects = min(t.crowd.connects+1, regular)
	}
}

// choose marks the entries that are too old or beyond perClass, and then more until the rest fits in
// room. Those go first that have the most newer events of their client and class before them, multiplied by
// the size of the client's crowd. So a noisy client loses its own old events, and one that makes up
// client ids loses those.
func choose(entries []store.HistoryEntry, oldest time.Time, room int64, running *processes) (unwanted []bool, left int64) {
	type candidate struct {
		index, depth int
		tenant       *tenant
	}
	var candidates []candidate
	tenants, ended := map[string]*tenant{}, map[string]bool{}
	unwanted = slices.Repeat([]bool{true}, len(entries))
	for i, entry := range slices.Backward(entries) {
		var e outline
		if json.Unmarshal(entry.Event, &e) != nil {
			continue
		}
		if e.Kind == Ended {
			ended[e.Connection] = true
		}
		// What a connection began with stays for as long as it lasts.
		if e.Time.Before(oldest) && e.Last.Before(oldest) && (ended[e.Connection] || e.Connection == "" || !running.alive(e.Connection, e.Node)) {
			continue
		}
		t := tenants[entry.ClientID]
		if t == nil {
			t = new(tenant)
			tenants[entry.ClientID] = t
		}
		t.note(&e)
		if newer := &t.newer[classOf(e.Kind, e.Packet, e.Connection)]; *newer < perClass {
			*newer++
			candidates = append(candidates, candidate{i, *newer, t})
		}
	}
	crowds := map[crowd]int{}
	for _, t := range tenants {
		crowds[t.crowd]++
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Compare(a.depth*crowds[a.tenant.crowd], b.depth*crowds[b.tenant.crowd])
	})
	for _, c := range candidates {
		size := entries[c.index].Size()
		if left+size > room {
			break
		}
		unwanted[c.index], left = false, left+size
	}
	return unwanted, left
}
