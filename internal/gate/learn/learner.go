package learn

import (
	"cmp"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/rules"
)

// Settings hold from one reload to the next.
type Settings struct {
	On   bool
	Node string
	// ListenersThatTieIDs admit only the client id that is in a client's certificate.
	ListenersThatTieIDs []string
}

// Learner is a node's summary while it grows. The zero value is ready, and it is safe for concurrent use.
type Learner struct {
	table atomic.Pointer[table] // nil until it is needed

	mu       sync.Mutex
	settings Settings
	since    time.Time
	damaged  bool
	unsaved  string

	saving sync.Mutex
	path   string // empty unless it is kept in a file
}

// Configure reports whether the settings switch learning on.
func (l *Learner) Configure(s Settings) (switchedOn bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switchedOn, l.settings = s.On && !l.settings.On, s
	if s.On && l.since.IsZero() {
		l.since = now()
	}
	return switchedOn
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

func (l *Learner) current() *table {
	for {
		if t := l.table.Load(); t != nil {
			return t
		}
		l.table.CompareAndSwap(nil, newTable())
	}
}

// Opening is what rules judge in a CONNECT beside the client's names.
type Opening struct {
	WillTopic string
	HasWill   bool
	// NoID says that the client left its id to the server, and so may have any.
	NoID bool
}

// Connected learns that a client's login has been accepted.
func (l *Learner) Connected(c *rules.Client, o Opening) {
	l.mu.Lock()
	tied := slices.Contains(l.settings.ListenersThatTieIDs, c.Listener)
	l.mu.Unlock()
	r := l.current().recordFor(whoIs(c, o))
	r.note(1, !tied, c.Username != "" && (c.Login == nil || c.Login.Observed))
	if o.HasWill {
		asConnecting := *c
		if o.NoID {
			asConnecting.ID = ""
		}
		v := valuesOf(&asConnecting)
		pattern, marks := v.patternOf(new(patternRoom), []byte(o.WillTopic))
		r.use(publishing, pattern, 1, marks)
	}
}

func whoIs(c *rules.Client, o Opening) Who {
	who := Who{ID: nameOf(c.ID), Username: nameOf(c.Username)}
	if o.NoID {
		who.ID = anyName
	}
	if c.Cert != nil {
		who.Cert = nameOf(cmp.Or(c.Cert.CommonName, cmp.Or(c.Cert.SANs...)))
	}
	return who
}

// Write writes the Summary. It holds no lock while it waits for w.
func (l *Learner) Write(w io.Writer) error {
	t := l.current()
	records := t.all()
	l.mu.Lock()
	h := Header{
		Format: format, Node: l.settings.Node, Learning: l.settings.On, Since: l.since, Entries: len(records),
		MissedFilters: t.missedFilters.Load(), Damaged: l.damaged, Unsaved: l.unsaved,
	}
	l.mu.Unlock()
	return writeSummary(w, h, func(yield func(Seen) bool) {
		for _, r := range records {
			if !yield(r.snapshot()) {
				return
			}
		}
	})
}

// Reset forgets all that was learned. If the file cannot be removed, it changes nothing.
func (l *Learner) Reset() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	if err := l.removeFile(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.table.Store(nil)
	l.since, l.damaged, l.unsaved = time.Time{}, false, ""
	if l.settings.On {
		l.since = now()
	}
	return nil
}
