package admin

import (
	"cmp"
	"encoding/hex"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

const (
	sampleInterval = 10 * time.Second
	maxSamples     = int(time.Hour/sampleInterval) + 1

	// An offender's count is kept in slots, the oldest of which drops out as the hour moves on.
	slots          = 12
	slotLength     = time.Hour / slots
	maxOffenders   = 2048
	offendersShown = 10

	violationsShown = 25
	maxNameBytes    = 256
)

// activity remembers the recent past for the status page, in bounded memory.
type activity struct {
	started time.Time

	mu        sync.Mutex
	samples   []api.Sample
	offenders map[culprit]*offender
	recent    *simplelru.LRU[finding, *sighting]
}

// culprit is a client id, or else an address.
type culprit struct {
	clientID string
	addr     netip.Addr
}

type offender struct {
	culprit
	counts   [slots]uint64
	lastSlot int64
	last     time.Time
	lastAddr netip.Addr
	finding  string
}

// finding keys the recent violations, so that one client's flood takes one line.
type finding struct {
	culprit
	check, from string
}

type sighting struct {
	api.Violation
	addr     netip.Addr
	evidence []byte
}

func newActivity() *activity {
	recent, _ := simplelru.NewLRU[finding, *sighting](violationsShown, nil) // only a size below 1 fails
	return &activity{started: time.Now(), offenders: map[culprit]*offender{}, recent: recent}
}

func (a *activity) addSample(sample api.Sample) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.samples = append(a.samples[max(0, len(a.samples)-maxSamples+1):], sample)
}

// record takes a violation or a refusal.
func (a *activity) record(r *audit.Record, now time.Time) {
	who := culprit{clientID: logging.Clip(r.ClientID, maxNameBytes)}
	if r.ClientID == "" {
		who.addr = r.Remote.Addr()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Event == audit.Violation {
		a.sight(who, r, now)
	}
	// A broker's fault, or a delivery that is withheld, is not the device's doing.
	if r.From != audit.FromBroker {
		a.blame(who, r, now)
	}
}

func (a *activity) sight(who culprit, r *audit.Record, now time.Time) {
	key := finding{who, r.Check, r.From}
	s, known := a.recent.Get(key)
	if !known {
		s = &sighting{}
		a.recent.Add(key, s)
	}
	s.addr, s.evidence = r.Remote.Addr(), append(s.evidence[:0], r.Evidence...)
	s.Violation = api.Violation{
		Time: now.UTC(), Count: s.Count + r.Count, ClientID: who.clientID, From: r.From, Check: r.Check, Spec: r.Spec,
		Action: r.Action, WouldBe: r.WouldBe, Detail: r.Detail, Offset: r.Offset,
	}
}

func (a *activity) slot(now time.Time) int64 { return int64(max(now.Sub(a.started), 0) / slotLength) }

func (a *activity) blame(who culprit, r *audit.Record, now time.Time) {
	o := a.offenders[who]
	if o == nil {
		if len(a.offenders) == maxOffenders {
			// The lesser half goes, so that a stream of new ids cannot push the worst out.
			for _, minor := range a.ranked(now)[maxOffenders/2:] {
				delete(a.offenders, minor.culprit)
			}
		}
		o = &offender{culprit: who, lastSlot: a.slot(now)}
		a.offenders[who] = o
	}
	o.advance(a.slot(now))
	o.counts[o.lastSlot%slots] += r.Count
	o.last, o.lastAddr, o.finding = now, r.Remote.Addr(), cmp.Or(r.Check, r.Rule)
}

func (o *offender) advance(slot int64) {
	for s := max(o.lastSlot, slot-slots) + 1; s <= slot; s++ {
		o.counts[s%slots] = 0
	}
	o.lastSlot = max(o.lastSlot, slot)
}

func (o *offender) total() (sum uint64) {
	for _, n := range o.counts {
		sum += n
	}
	return sum
}

func (a *activity) ranked(now time.Time) []*offender {
	for _, o := range a.offenders {
		o.advance(a.slot(now))
	}
	return slices.SortedFunc(maps.Values(a.offenders), func(x, y *offender) int {
		return cmp.Or(cmp.Compare(y.total(), x.total()), y.last.Compare(x.last), strings.Compare(x.clientID, y.clientID))
	})
}

// report fills in the past up to status.Time.
func (a *activity) report(status *api.Status) {
	a.mu.Lock()
	defer a.mu.Unlock()
	status.Started, status.History = a.started.UTC(), slices.Clone(a.samples)
	status.Offenders = []api.Offender{}
	for _, o := range a.ranked(status.Time) {
		if len(status.Offenders) == offendersShown || o.total() == 0 {
			break
		}
		status.Offenders = append(status.Offenders, api.Offender{
			ClientID: o.clientID, Address: spell(o.lastAddr), Count: o.total(), Finding: o.finding, Last: o.last.UTC(),
		})
	}
	status.Violations = mapped(a.recent.Values(), func(s **sighting) api.Violation {
		v := (*s).Violation
		v.Address, v.Evidence = spell((*s).addr), hex.EncodeToString((*s).evidence)
		return v
	})
	slices.Reverse(status.Violations)
}

func spell(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}
