package metrics

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// maxSeries bounds one family. Only the operator's own names, over many reloads, can reach it.
const maxSeries = 4096

// overflowLabel stands for every label of the series past maxSeries.
const overflowLabel = "other"

type series struct {
	family *Family
	labels [4]string
}

func (f *Family) with(labels ...string) series {
	s := series{family: f}
	copy(s.labels[:], labels)
	return s
}

// Events counts what happens between scrapes. It is safe for concurrent use.
type Events struct {
	commits      prometheus.Histogram
	reloadFailed atomic.Bool

	mu     sync.Mutex
	counts map[series]uint64
	sizes  map[*Family]int
}

// NewEvents returns counters at zero.
func NewEvents() *Events {
	e := &Events{counts: map[series]uint64{}, sizes: map[*Family]int{}}
	e.commits = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: commitDuration.Name, Help: commitDuration.Help,
		Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
	})
	// increase() misses the step by which a series appears, so those that alerts watch start at 0.
	for _, event := range []audit.Event{
		audit.Violation, audit.Denied, audit.Dropped, audit.Expired, audit.DeadLetter,
		audit.Handshake, audit.Banned, audit.Admin, audit.Session, audit.Connected, audit.Disconnected,
	} {
		e.add(auditEvents.with(string(event)), 0)
	}
	for _, cause := range []string{"queue.overflow", "message.unreadable", "dead_letters.limit", "qos0.broker_hangs_up", "budget.dead_letters"} {
		e.add(dropped.with(cause), 0)
	}
	for _, cause := range []string{"budget.files", "budget.identity"} {
		e.add(sessionEvents.with(cause), 0)
	}
	for _, refusal := range []struct{ rule, action string }{
		{"budget.memory", "slow"}, {"budget.memory", "close"}, {"frame_timeout", "close"},
		{"budget.filters", "deny"}, {"budget.logins", "close"}, {"auth.unavailable", "deny"}, {"upstream.login", "deny"},
	} {
		e.add(refusals.with(refusal.rule, refusal.action, ""), 0)
	}
	return e
}

// sessionExpiry is the one expiry that is not a message's.
const sessionExpiry = "session.expiry"

// Record counts a record of the audit log.
func (e *Events) Record(r *audit.Record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.add(auditEvents.with(string(r.Event)), r.Count)
	switch {
	case r.Event == audit.Violation:
		e.add(violations.with(r.Check, r.From, r.Action, r.WouldBe), r.Count)
	case r.Event == audit.Denied:
		e.add(refusals.with(r.Rule, r.Action, r.WouldBe), r.Count)
	case r.Event == audit.Handshake:
		e.add(handshakes.with(r.Listener), r.Count)
	case r.Event == audit.Session, r.Rule == sessionExpiry:
		e.add(sessionEvents.with(r.Rule), r.Count)
	case r.Event == audit.Dropped, r.Event == audit.Expired:
		e.add(dropped.with(r.Rule), r.Count)
	case r.Event == audit.DeadLetter:
		e.add(deadLetters.with(r.Rule), r.Count)
	}
}

func (e *Events) add(s series, n uint64) {
	if _, known := e.counts[s]; !known {
		if e.sizes[s.family] < maxSeries {
			e.sizes[s.family]++
		} else {
			s = s.family.with(overflowLabel, overflowLabel, overflowLabel, overflowLabel)
		}
	}
	e.counts[s] += n
}

// Total returns how often an event has occurred.
func (e *Events) Total(event audit.Event) uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.counts[auditEvents.with(string(event))]
}

func (e *Events) snapshot() map[series]uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.counts)
}

// Committed notes how long a commit took.
func (e *Events) Committed(took time.Duration) { e.commits.Observe(took.Seconds()) }

// Reloaded notes the outcome of a reload.
func (e *Events) Reloaded(ok bool) { e.reloadFailed.Store(!ok) }
