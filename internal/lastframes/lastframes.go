// Package lastframes makes a connection's last frames arrive before whatever replaces it.
//
// Some brokers handle a new CONNECT before the frames that wait on an older connection of the same
// client id, and so lose those. Every connection to a broker therefore joins a Registry, and waits
// for its turn before it is dialled.
package lastframes

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// maxWait bounds a Wait, for a broker that never closes or a client that never stops sending.
	maxWait = 3 * time.Second
	// maxPause is the longest pause between two looks at an earlier connection.
	maxPause = 16 * time.Millisecond
	// maxPerKey is how many connections are remembered under one key. The oldest is forgotten first.
	maxPerKey = 16
)

// Registry knows the connections to brokers. The zero value is ready to use.
type Registry struct {
	mu    sync.Mutex
	turns map[key][]*Turn
}

// key keeps logins that the broker has not accepted apart by their credentials. So a stranger who
// types a client id can neither delay its owner nor push the owner's connections out.
type key struct {
	upstream, clientID string
	credentials        uint64 // zero once accepted
}

var seed = maphash.MakeSeed()

func (k key) accepted() key { return key{upstream: k.upstream, clientID: k.clientID} }

// Turn is one connection's place among those of its client id.
type Turn struct {
	registry *Registry
	pending  func() bool
	earlier  []*Turn // belongs to Wait
	key      key     // under the registry's lock
	left     atomic.Bool
}

// Join enters a connection that is about to be dialled with login. Leave must follow.
//
// pending reports whether frames are still on their way to the broker: some have not been written,
// or the connection has ended and the broker has not closed its side. It is called by the Wait of
// later connections, on their goroutines and under no lock.
func (r *Registry) Join(upstream string, login *packet.Connect, pending func() bool) *Turn {
	credentials := maphash.Comparable(seed, [2]string{string(login.Username), string(login.Password)}) | 1
	t := &Turn{registry: r, pending: pending, key: key{upstream, string(login.ClientID), credentials}}
	if t.key.clientID == "" { // it replaces nobody
		t.left.Store(true)
		return t
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t.earlier = slices.Concat(r.turns[t.key.accepted()], r.turns[t.key])
	r.add(t)
	return t
}

// Wait returns once each connection that joined earlier has left or had nothing pending. It gives
// up after three seconds, or after half the time that ctx has left, so that the dial can still succeed.
func (t *Turn) Wait(ctx context.Context) {
	earlier := t.earlier
	t.earlier = nil
	limit := maxWait
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	giveUp := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, maxPause) {
		earlier = slices.DeleteFunc(earlier, func(e *Turn) bool { return e.left.Load() || !e.pending() })
		if len(earlier) == 0 || ctx.Err() != nil || time.Now().After(giveUp) {
			return
		}
		time.Sleep(pause)
	}
}

// Accepted says that the broker has accepted the login. Until then, only connections with the same
// user name and password wait for this one.
func (t *Turn) Accepted() {
	t.registry.mu.Lock()
	defer t.registry.mu.Unlock()
	if !t.left.Load() {
		t.registry.remove(t)
		t.key = t.key.accepted()
		t.registry.add(t)
	}
}

// Leave says that the connection is closed, or was never opened. It may be called again.
func (t *Turn) Leave() {
	t.registry.mu.Lock()
	defer t.registry.mu.Unlock()
	t.left.Store(true)
	t.registry.remove(t)
}

func (r *Registry) add(t *Turn) {
	if r.turns == nil {
		r.turns = map[key][]*Turn{}
	}
	turns := r.turns[t.key]
	if len(turns) == maxPerKey {
		turns = slices.Delete(turns, 0, 1)
	}
	r.turns[t.key] = append(turns, t)
}

func (r *Registry) remove(t *Turn) {
	if rest := slices.DeleteFunc(r.turns[t.key], func(other *Turn) bool { return other == t }); len(rest) > 0 {
		r.turns[t.key] = rest
	} else {
		delete(r.turns, t.key)
	}
}
