package trace

import (
	"fmt"
	"slices"
	"sync"

	"github.com/mqttwall/mqttwall/internal/wait"
	"github.com/mqttwall/mqttwall/rules"
)

// MaxTaps is how many traces may run at once.
const MaxTaps = 4

// ErrTooMany is the error of Open if there is no place for the trace.
var ErrTooMany = fmt.Errorf("a node runs at most %d traces, and keeps the last place from the read-only token; end one first", MaxTaps)

// Taps are the traces that run on a node. It is safe for concurrent use.
type Taps struct {
	// Watch installs the Recorder for the traces that run at present, or nil if there are none.
	Watch func(Recorder)

	mu      sync.Mutex
	running tapSet
}

// Open starts a trace, which runs until stop is called. Only the operator gets the last place.
func (ts *Taps) Open(f Filter, operator bool) (t *Tap, stop func(), err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.running) == MaxTaps || len(ts.running) == MaxTaps-1 && !operator {
		return nil, nil, ErrTooMany
	}
	t = &Tap{selector: newSelector(f), filled: wait.NewSignal()}
	ts.install(append(slices.Clone(ts.running), t))
	return t, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		ts.install(slices.DeleteFunc(slices.Clone(ts.running), func(other *Tap) bool { return other == t }))
	}, nil
}

func (ts *Taps) install(running tapSet) {
	if ts.running = running; len(running) == 0 {
		ts.Watch(nil)
	} else {
		ts.Watch(running)
	}
}

// tapSet is the Recorder of some traces. It never changes.
type tapSet []*Tap

func (set tapSet) Watches(client rules.Client) bool {
	return shared(&client) || slices.ContainsFunc(set, func(t *Tap) bool { return t.selector.Chooses(&client) })
}

func (set tapSet) Record(e Event) {
	for _, t := range set {
		t.record(&e)
	}
}
