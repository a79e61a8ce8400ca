package learn

import (
	"sync"
	"sync/atomic"
)

// tier is one way to file a client, with limits on its records: for one fleet, for one kind of login, and in all.
type tier struct {
	file                    func(who, shape Who) Who
	perFleet, perLogin, all int
	// allowance is the bytes of topics that a record has for each operation even when the pool is empty.
	allowance int
}

const (
	maxFleet   = 12_000
	maxClients = 40_000

	crowdsPerLogin = 64
	maxCrowds      = 256
	crowdAllowance = 4 << 10
)

// tiers are tried in turn. The first keeps a client apart, and each later one puts it in a wider crowd.
var tiers = [...]tier{
	{func(who, _ Who) Who { return who }, maxFleet, 2 * maxFleet, maxClients, maxPattern + topicOverhead},
	crowd(func(who, shape Who) Who { return Who{shape.ID, who.Username, who.Cert} }),
	crowd(func(_, shape Who) Who { return shape }),
	crowd(func(who, _ Who) Who { return Who{anyName, who.Username, who.Cert} }),
	crowd(func(who, _ Who) Who { return Who{anyName, anyIfSet(who.Username), anyIfSet(who.Cert)} }),
}

func crowd(file func(who, shape Who) Who) tier {
	return tier{file, crowdsPerLogin, crowdsPerLogin, maxCrowds, crowdAllowance}
}

func anyIfSet(name string) string {
	if name == "" {
		return ""
	}
	return anyName
}

// shape is what the members of a fleet have in common.
func (w Who) shape() Who { return Who{shapeOf(w.ID), shapeOf(w.Username), shapeOf(w.Cert)} }

func (w Who) login() Who { return Who{Username: w.Username, Cert: w.Cert} }

// table finds the record of a client, and keeps the number of records within the tiers' limits.
type table struct {
	pool          *pool
	missedFilters atomic.Uint64

	mu      sync.Mutex
	records []*record // only appended to, so a copy of the slice needs no lock
	byWho   map[filing]*record
	inFleet map[filing]int
	shares  map[Who]*share // by the shape of the login
	inTier  [len(tiers)]int
}

type filing struct {
	Who
	tier uint8
}

func newTable() *table {
	return &table{pool: new(pool), byWho: map[filing]*record{}, inFleet: map[filing]int{}, shares: map[Who]*share{}}
}

func (t *table) all() []*record {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records
}

// recordFor files a client in the first tier that has room. The last always has, as it knows only four crowds.
func (t *table) recordFor(who Who) *record {
	shape := who.shape()
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := uint8(0); ; i++ {
		f := filing{tiers[i].file(who, shape), i}
		if r := t.byWho[f]; r != nil {
			return r
		}
		if int(i) == len(tiers)-1 || t.hasRoom(i, shape) {
			return t.open(f, f.shape())
		}
	}
}

func (t *table) hasRoom(i uint8, shape Who) bool {
	tier, s := &tiers[i], t.shares[shape.login()]
	if s == nil {
		s = &share{pool: t.pool}
	}
	return t.inTier[i] < tier.all && s.inTier[i] < tier.perLogin && t.inFleet[filing{shape, i}] < tier.perFleet && (i > 0 || s.takesNewcomers())
}

func (t *table) open(f filing, shape Who) *record {
	s := t.shares[shape.login()]
	if s == nil {
		s = &share{pool: t.pool}
		t.shares[shape.login()] = s
	}
	const copies = 2 // the names, and their shapes
	s.charge(copies * (len(f.ID) + len(f.Username) + len(f.Cert)))
	r := &record{share: s, seen: Seen{Who: f.Who, Tier: f.tier}}
	t.records, t.byWho[f] = append(t.records, r), r
	t.inTier[f.tier]++
	s.inTier[f.tier]++
	t.inFleet[filing{shape, f.tier}]++
	t.pool.changed.Store(true)
	return r
}

// restore takes a stored client back into the tier that it had.
func (t *table) restore(seen *Seen) {
	f := filing{seen.Who, seen.Tier}
	t.mu.Lock()
	r := t.byWho[f]
	if r == nil {
		r = t.open(f, f.shape())
	}
	t.mu.Unlock()
	r.note(seen.Connections, seen.FreeID, seen.UncheckedName)
	for op := range operations {
		for _, topic := range *seen.topics(op) {
			r.use(op, []byte(topic.Pattern), topic.Uses, topic.Marks)
		}
	}
}
