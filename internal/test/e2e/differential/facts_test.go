package differential_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

type factKind string

const (
	connected factKind = "connection"
	login     factKind = "login"
	message   factKind = "message"
	lastValue factKind = "last value"
	retained  factKind = "retained"
	will      factKind = "will"
)

// fact is something good that is true of a run, such as "meter-1 got command
// 7". A stale value is not a fact, so mqttwall is free to do better than direct.
type fact struct {
	kind      factKind
	who, what string
}

// summary lists a few facts of each kind.
func summary(facts []fact) string {
	const examples = 5
	byKind := map[factKind][]fact{}
	for _, f := range facts {
		byKind[f.kind] = append(byKind[f.kind], f)
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		all := byKind[kind]
		slices.SortFunc(all, func(a, b fact) int { return cmp.Or(cmp.Compare(a.who, b.who), cmp.Compare(a.what, b.what)) })
		for _, f := range all[:min(len(all), examples)] {
			fmt.Fprintf(&text, "\n%s: %s %s", kind, f.who, f.what)
		}
		if len(all) > examples {
			fmt.Fprintf(&text, "\n%s: and %d more", kind, len(all)-examples)
		}
	}
	return text.String()
}

// ledger holds the facts that stay true once they are.
type ledger struct {
	mu    sync.Mutex
	facts map[fact]bool
}

func (l *ledger) add(f fact) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.facts[f] = true
}

// without returns those of the facts that the ledger lacks.
func (l *ledger) without(facts []fact) (lacking []fact) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range facts {
		if !l.facts[f] {
			lacking = append(lacking, f)
		}
	}
	return lacking
}

func (l *ledger) all() []fact {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.facts))
}

func got(who, topic, payload string) fact {
	return fact{message, who, fmt.Sprintf("got %q on %s", payload, topic)}
}
