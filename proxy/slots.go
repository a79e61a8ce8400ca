package proxy

import (
	"context"
	"sync"
	"time"
)

// slots is the cap on client connections: a semaphore whose size a reload can change.
type slots struct {
	mu          sync.Mutex
	limit, used int
	changed     chan struct{} // closed when a slot may be free; nil unless someone waits
	warned      time.Time
}

// fileBudget returns how many connections there are file descriptors for. The rest is for the
// store, the logs, and clients that have not logged in.
func fileBudget() int {
	files := openFileLimit()
	return files - min(files/4, 1024)
}

// setLimit takes 0 for as many as there are file descriptors for.
func (s *slots) setLimit(limit int) {
	if limit == 0 {
		// Each client costs a second descriptor toward its broker.
		limit = max(1, fileBudget()/2)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = limit
	s.wake()
}

// take returns nil if it has taken a slot, and otherwise a channel to wait on before trying again.
// It sets warn once a minute at most.
func (s *slots) take() (retry <-chan struct{}, warn bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used < s.limit {
		s.used++
		return nil, false
	}
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	if warn = time.Since(s.warned) > time.Minute; warn {
		s.warned = time.Now()
	}
	return s.changed, warn
}

func (s *slots) free() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used--
	s.wake()
}

func (s *slots) wake() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (s *Server) acquireSlot(ctx context.Context) (free func(), ok bool) {
	for {
		retry, warn := s.slots.take()
		if retry == nil {
			return s.slots.free, true
		}
		if warn {
			s.log.Warn().Msg("limits.max_connections is reached; new connections wait")
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return nil, false
		}
	}
}
