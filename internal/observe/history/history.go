// Package history remembers a node's last hour: its traffic, its drops, its worst offenders and its latest violations.
package history

import (
	"cmp"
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

	maxOffenders   = 2048
	offendersShown = 10

	violationsShown = 25
	maxNameBytes    = 256
)

// History keeps the recent past in bounded memory. It is safe for concurrent use.
type History struct {
	started time.Time

	mu         sync.Mutex
	samples    []Sample
	offenders  map[culprit]*offender
	recent     *simplelru.LRU[finding, *sighting]
	violations violationLog
	drops      drops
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
	tally
	last     time.Time
	lastAddr netip.Addr
	finding  string
}

// finding keys the recent violations, so that one client's flood takes one line.
type finding struct {
	culprit
	check, from string
}

// New returns a History that starts now.
func New() *History {
	recent, _ := simplelru.NewLRU[finding, *sighting](violationsShown, nil) // only a size below 1 fails
	return &History{
		started: time.Now(), offenders: map[culprit]*offender{}, recent: recent,
		violations: violationLog{byClient: map[culprit][]*line{}, perAddress: map[netip.Addr]int{}},
	}
}

// AddSample keeps a sample, and forgets the one that is over an hour old.
func (h *History) AddSample(sample Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)-maxSamples+1):], sample)
}

// Record notes a violation, a refusal or a drop, and ignores any other record.
func (h *History) Record(r *audit.Record, now time.Time) {
	if isDrop(r) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.drops.add(h.slot(now), r.Count)
		h.drops.last = now
		return
	}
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
		h.violations.add(who, r, now)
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
	s.repeat(r, now)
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
		o = &offender{culprit: who.detached()}
		h.offenders[o.culprit] = o
	}
	o.add(h.slot(now), r.Count)
	o.last, o.lastAddr, o.finding = now, r.Remote.Addr(), cmp.Or(r.Check, r.Rule)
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
	report.Dropped = h.drops.report(h.slot(now))
	for _, o := range h.ranked(now) {
		if len(report.Offenders) == offendersShown || o.total() == 0 {
			break
		}
		report.Offenders = append(report.Offenders, Offender{
			ClientID: o.clientID, IDBytes: logging.Unspellable(o.clientID), Address: spell(o.lastAddr), Count: o.total(), Finding: o.finding, Last: o.last.UTC(),
		})
	}
	for _, s := range slices.Backward(h.recent.Values()) {
		report.Violations = append(report.Violations, s.report())
	}
	return report
}

func spell(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}
