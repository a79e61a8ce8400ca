// Package history remembers a node's last hour: its traffic, its worst offenders and its latest violations.
package history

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

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// SampleInterval is how often a History expects a sample.
const SampleInterval = 10 * time.Second

const (
	maxSamples = int(time.Hour/SampleInterval) + 1

	// An offender's count is kept in slots, the oldest of which drops out as the hour moves on.
	slots          = 12
	slotLength     = time.Hour / slots
	maxOffenders   = 2048
	offendersShown = 10

	violationsShown = 25
	maxNameBytes    = 256
)

// History keeps the recent past in bounded memory. It is safe for concurrent use.
type History struct {
	started time.Time

	mu        sync.Mutex
	samples   []Sample
	offenders map[culprit]*offender
	recent    *simplelru.LRU[finding, *sighting]
}

// culprit is a client id, or else an address.
type culprit struct {
	clientID string
	addr     netip.Addr
}

// detached returns a copy to keep, since the client id may be a view into a far larger packet.
func (c culprit) detached() culprit { return culprit{strings.Clone(c.clientID), c.addr} }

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
	Violation
	addr     netip.Addr
	evidence []byte
}

// New returns a History that starts now.
func New() *History {
	recent, _ := simplelru.NewLRU[finding, *sighting](violationsShown, nil) // only a size below 1 fails
	return &History{started: time.Now(), offenders: map[culprit]*offender{}, recent: recent}
}

// AddSample keeps a sample, and forgets the one that is over an hour old.
func (h *History) AddSample(sample Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)-maxSamples+1):], sample)
}

// Record notes a violation or a refusal, and ignores any other record.
func (h *History) Record(r *audit.Record, now time.Time) {
	if r.Event != audit.Violation && r.Event != audit.Denied {
		return
	}
	who := culprit{clientID: logging.Clip(r.ClientID, maxNameBytes)}
	if r.ClientID == "" {
		who.addr = r.Remote.Addr()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Event == audit.Violation {
		h.sight(who, r, now)
	}
	// A broker's fault, or a delivery that is withheld, is not the device's doing.
	if r.From != audit.FromBroker {
		h.blame(who, r, now)
	}
}

func (h *History) sight(who culprit, r *audit.Record, now time.Time) {
	key := finding{who, r.Check, r.From}
	s, known := h.recent.Get(key)
	if !known {
		s = &sighting{}
		key.culprit = who.detached()
		s.ClientID = key.clientID
		h.recent.Add(key, s)
	}
	s.addr, s.evidence = r.Remote.Addr(), append(s.evidence[:0], r.Evidence...)
	s.Violation = Violation{
		Time: now.UTC(), Count: s.Count + r.Count, ClientID: s.ClientID, From: r.From, Check: r.Check, Spec: r.Spec,
		Action: r.Action, WouldBe: r.WouldBe, Detail: strings.Clone(r.Detail), Offset: r.Offset,
	}
}

func (h *History) slot(now time.Time) int64 { return int64(max(now.Sub(h.started), 0) / slotLength) }

func (h *History) blame(who culprit, r *audit.Record, now time.Time) {
	o := h.offenders[who]
	if o == nil {
		if len(h.offenders) == maxOffenders {
			// The lesser half goes, so that a stream of new ids cannot push the worst out.
			for _, minor := range h.ranked(now)[maxOffenders/2:] {
				delete(h.offenders, minor.culprit)
			}
		}
		o = &offender{culprit: who.detached(), lastSlot: h.slot(now)}
		h.offenders[o.culprit] = o
	}
	o.advance(h.slot(now))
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

func (h *History) ranked(now time.Time) []*offender {
	for _, o := range h.offenders {
		o.advance(h.slot(now))
	}
	return slices.SortedFunc(maps.Values(h.offenders), func(x, y *offender) int {
		return cmp.Or(cmp.Compare(y.total(), x.total()), y.last.Compare(x.last), strings.Compare(x.clientID, y.clientID))
	})
}

// Report returns the past up to now.
func (h *History) Report(now time.Time) Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	report := Report{Started: h.started.UTC(), Samples: slices.Clone(h.samples), Offenders: []Offender{}, Violations: []Violation{}}
	for _, o := range h.ranked(now) {
		if len(report.Offenders) == offendersShown || o.total() == 0 {
			break
		}
		report.Offenders = append(report.Offenders, Offender{
			ClientID: o.clientID, Address: spell(o.lastAddr), Count: o.total(), Finding: o.finding, Last: o.last.UTC(),
		})
	}
	for _, s := range slices.Backward(h.recent.Values()) {
		v := s.Violation
		v.Address, v.Evidence = spell(s.addr), hex.EncodeToString(s.evidence)
		report.Violations = append(report.Violations, v)
	}
	return report
}

func spell(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}
