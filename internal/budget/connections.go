package budget

import (
	"cmp"
	"container/list"
	"context"
	"math"
	"sync"
	"time"
)

const (
	// A client needs a file for its own connection, and one for that to the broker.
	filesPerClient = 2
	// LoginPatience is how long a connection may take over its CONNECT while another waits for its place.
	LoginPatience = 5 * time.Second
)

// ReservedFiles returns how many of a process's open files are kept for the store, the logs, the
// listeners and the admin server.
func ReservedFiles(limit int) int { return min(limit/4, 1024) }

// Connections shares the open files out. Clients that have logged in come first. Those that have
// not yet have a limit of their own, and displace nobody else. The links of absent devices get the rest.
// It is safe for concurrent use.
type Connections struct {
	// Memory is for large logins. It may be nil.
	Memory *Pool

	mu                            sync.Mutex
	files, maxClients, maxPending int
	// clients includes those that are pending, which is not logged in.
	clients, pending, links int
	// silent are the places that have no CONNECT yet, oldest first.
	silent  list.List
	changed chan struct{} // closed when there may be room; nil unless someone waits
}

// ConnectionLimits are the settings of Connections.
type ConnectionLimits struct {
	// OpenFiles is the process's limit.
	OpenFiles int
	// MaxClients is 0 for as many as there are files for.
	MaxClients, MaxPending int
}

// Configure may be called at any time.
func (c *Connections) Configure(limits ConnectionLimits) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files = max(filesPerClient, limits.OpenFiles-ReservedFiles(limits.OpenFiles))
	c.maxClients, c.maxPending = cmp.Or(limits.MaxClients, math.MaxInt), limits.MaxPending
	c.wake()
}

// ConnectionUse is how much of the limits is taken.
type ConnectionUse struct{ Files, MaxFiles, Pending, MaxPending int }

// Use returns the present state.
func (c *Connections) Use() ConnectionUse {
	c.mu.Lock()
	defer c.mu.Unlock()
	return ConnectionUse{filesPerClient*c.clients + c.links, c.files, c.pending, c.maxPending}
}

func (c *Connections) wake() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// Shortage is why a new connection has to wait.
type Shortage string

// The shortages.
const (
	OfClients Shortage = "limits.max_connections is reached"
	OfLogins  Shortage = "limits.max_pending_logins is reached"
	OfFiles   Shortage = "the limit on open files is reached"
)

func (c *Connections) shortage() Shortage {
	switch {
	case c.clients >= c.maxClients:
		return OfClients
	case c.pending >= c.maxPending:
		return OfLogins
	case filesPerClient*(c.clients+1)+c.links > c.files:
		return OfFiles
	}
	return ""
}

// Acquire waits for a Place, and returns nil if ctx ends first. It calls short if it has to wait.
// evict must end the connection, and is called if another needs the place while no CONNECT has come.
func (c *Connections) Acquire(ctx context.Context, evict func(), short func(Shortage)) *Place {
	p := &Place{of: c, evict: evict}
	for {
		shortage, changed := c.take(p)
		if shortage == "" {
			return p
		}
		short(shortage)
		select {
		case <-changed:
		case <-time.After(c.evictOverdue()):
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *Connections) take(p *Place) (_ Shortage, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if shortage := c.shortage(); shortage != "" {
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		return shortage, c.changed
	}
	c.clients, c.pending = c.clients+1, c.pending+1
	p.since, p.silent = time.Now(), c.silent.PushBack(p)
	return "", nil
}

// evictOverdue ends the connection that has been without a CONNECT for longest, if that is too
// long. It returns when to try again.
func (c *Connections) evictOverdue() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silent.Len() == 0 {
		return LoginPatience
	}
	oldest, _ := c.silent.Front().Value.(*Place)
	if wait := LoginPatience - time.Since(oldest.since); wait > 0 {
		return wait
	}
	go oldest.evict()
	oldest.stopSilence()
	return LoginPatience
}

// SpareLinks returns how many more links of absent devices there may be; below zero if there are too
// many. They leave an eighth of the files, up to 512, to clients that are logging in.
func (c *Connections) SpareLinks() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spareLinks()
}

func (c *Connections) spareLinks() int {
	return c.files - min(c.files/8, 512) - filesPerClient*(c.clients-c.pending) - c.links
}

// TakeLink counts the link of an absent device, and reports whether there was room for it.
func (c *Connections) TakeLink() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spareLinks() <= 0 || filesPerClient*c.clients+c.links >= c.files {
		return false
	}
	c.links++
	return true
}

// CountLinks adds links whose devices have left, or takes some off.
func (c *Connections) CountLinks(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links += n; n < 0 {
		c.wake()
	}
}
