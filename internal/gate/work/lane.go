package work

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
)

// lane lets a few Jobs run at a time. Of those that wait, the one that is due first goes next.
type lane struct {
	mu      sync.Mutex
	free    int
	waiting []*waiter
}

type waiter struct {
	due  wire.Instant
	turn chan struct{}
}

// enter waits for a turn, unless ctx ends. A turn ends with leave.
func (l *lane) enter(ctx context.Context, due wire.Instant) (entered bool) {
	w := l.join(due)
	select {
	case <-w.turn:
	case <-ctx.Done():
	}
	if ctx.Err() == nil {
		return true
	}
	if !l.withdraw(w) {
		l.leave()
	}
	return false
}

func (l *lane) join(due wire.Instant) *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &waiter{due, make(chan struct{})}
	if l.free > 0 {
		l.free--
		close(w.turn)
		return w
	}
	l.waiting = slices.Insert(l.waiting, sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].due > due }), w)
	return w
}

// withdraw reports false if w has been given its turn.
func (l *lane) withdraw(w *waiter) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.waiting, w)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	return i >= 0
}

func (l *lane) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		l.free++
		return
	}
	close(l.waiting[0].turn)
	l.waiting[0], l.waiting = nil, l.waiting[1:]
}
