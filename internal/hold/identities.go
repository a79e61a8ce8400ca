package hold

import (
	"sync"

	"github.com/mqttwall/mqttwall/internal/session"
)

// identities counts this node's sessions by owner.
type identities struct {
	mu       sync.Mutex
	sessions map[session.Identity]int
}

// reserve counts a session before it exists, and reports whether limit leaves room for it. 0 is no limit.
func (is *identities) reserve(id session.Identity, limit int) bool {
	is.mu.Lock()
	defer is.mu.Unlock()
	if limit > 0 && is.sessions[id] >= limit {
		return false
	}
	is.sessions[id]++
	return true
}

func (is *identities) free(id *session.Identity) {
	if id == nil {
		return
	}
	is.mu.Lock()
	defer is.mu.Unlock()
	if is.sessions[*id]--; is.sessions[*id] == 0 {
		delete(is.sessions, *id)
	}
}

// most returns how many sessions the identity has that has most.
func (is *identities) most() (n int) {
	is.mu.Lock()
	defer is.mu.Unlock()
	for _, sessions := range is.sessions {
		n = max(n, sessions)
	}
	return n
}

// countFor counts the session as that of id, and no longer as anyone else's.
func (a *actor) countFor(id session.Identity) {
	if a.identity == nil || *a.identity != id {
		a.host.identities.free(a.identity)
		a.host.identities.reserve(id, 0)
		a.identity = &id
	}
}
