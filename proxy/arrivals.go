package proxy

import (
	"context"
	"sync"
)

// arrivals tracks the goroutines that are admitting a connection.
type arrivals struct {
	ctx    context.Context //nolint:containedctx // listeners hand over connections without one
	cancel context.CancelFunc
	mu     sync.Mutex
	active sync.WaitGroup
}

func (as *arrivals) init() { as.ctx, as.cancel = context.WithCancel(context.Background()) }

// enter reports false once the server is stopping. Otherwise active.Done must follow.
func (as *arrivals) enter() bool {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.ctx.Err() != nil {
		return false
	}
	as.active.Add(1)
	return true
}

// stop interrupts the admissions, and waits for them until ctx ends.
func (as *arrivals) stop(ctx context.Context) {
	as.mu.Lock()
	as.cancel()
	as.mu.Unlock()
	over := make(chan struct{})
	go func() {
		as.active.Wait()
		close(over)
	}()
	select {
	case <-over:
	case <-ctx.Done():
	}
}
