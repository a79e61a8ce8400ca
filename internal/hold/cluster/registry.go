package cluster

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mqttwall/mqttwall/internal/store"
)

// Claim is this node's right to run one session.
type Claim struct {
	store.Claim
	ClientID string
	Term     *Term
	// done is made when it is first needed, which for a sleeping session is never.
	done atomic.Pointer[chan struct{}]
}

// Done is closed once the session has finished and is no longer registered.
func (c *Claim) Done() <-chan struct{} { return c.doneChan() }

func (c *Claim) doneChan() chan struct{} {
	if c.done.Load() == nil {
		c.done.CompareAndSwap(nil, new(make(chan struct{})))
	}
	return *c.done.Load()
}

func (c *Claim) supersedes(older *Claim) bool {
	return c.Session > older.Session || c.Session == older.Session && c.Epoch > older.Epoch
}

// claimRequest lasts from a call of the store until the sessions that it brought are registered.
// A request for a device and one for a dead node's sessions can be given the same claim, and the
// slower answer is then out of date.
type claimRequest struct {
	term *Term
	// spent are the claims whose sessions have finished meanwhile. The registry's lock guards it.
	spent []store.Claim
	done  chan struct{}
}

var errSpent = errors.New("the claim was used up while it was being read")

// Registry lists the sessions that this node runs, one for each client id.
type Registry[S Session] struct {
	mu       sync.RWMutex
	byID     map[string]S
	claiming map[string]*claimRequest
	orphans  *claimRequest
	closed   bool
}

func (r *Registry[S]) init() {
	r.byID, r.claiming = map[string]S{}, map[string]*claimRequest{}
}

// Lookup returns the zero S if this node runs no session for the client id.
func (r *Registry[S]) Lookup(clientID string) S {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID[clientID]
}

// All returns the sessions in no order.
func (r *Registry[S]) All() []S {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byID))
}

// Close lets no more sessions in.
func (r *Registry[S]) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

// Closed reports whether the node is stopping.
func (r *Registry[S]) Closed() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.closed
}

// beginClaiming returns the client id's session, or another's request for it. With neither, the
// caller's request is the one, until endClaiming.
func (r *Registry[S]) beginClaiming(clientID string, request *claimRequest) (running S, other *claimRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	running, found := r.byID[clientID]
	if other = r.claiming[clientID]; !found && other == nil {
		r.claiming[clientID] = request
	}
	return running, other
}

func (r *Registry[S]) endClaiming(clientID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.claiming[clientID].done)
	delete(r.claiming, clientID)
}

// setOrphanRequest takes the request for sessions that no node has claimed, or nil after it.
func (r *Registry[S]) setOrphanRequest(request *claimRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.orphans = request
}

// add returns the session that runs s's client id from now on, which may be another.
func (r *Registry[S]) add(s S, request *claimRequest) (running S, err error) {
	claim := s.Claim()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch other, found := r.byID[claim.ClientID]; {
	case r.closed:
		return running, ErrStopping
	case !claim.Term.Valid():
		return running, store.ErrLeaseLost
	case found:
		return other, nil
	case slices.Contains(request.spent, claim.Claim):
		return running, errSpent
	}
	r.byID[claim.ClientID] = s
	return s, nil
}

// remove lets the next CONNECT for the client id start afresh.
func (r *Registry[S]) remove(claim *Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, claim.ClientID)
	for _, request := range [...]*claimRequest{r.claiming[claim.ClientID], r.orphans} {
		if request != nil {
			request.spent = append(request.spent, claim.Claim)
		}
	}
	close(claim.doneChan())
}
