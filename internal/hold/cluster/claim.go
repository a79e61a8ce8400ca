package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// orphanBatch is how many sessions are claimed at once. Nodes share a dead one's sessions batch by batch.
	orphanBatch = 256
	// maxUnstarted is how many sessions of a shared store wait for the others to be claimed.
	maxUnstarted = 16 * orphanBatch

	peekAgain = 20 * time.Millisecond
)

// Peek returns what the store has for a client id, or store.ErrNotFound. Each call of the store
// gets timeout. While another node decides on the id's first CONNECT the session has no owner to
// compare a client with, so Peek waits for that.
func (n *Node[S]) Peek(ctx context.Context, clientID string, timeout time.Duration) (store.Session, error) {
	ctx, cancel := n.Lease.Term().bound(ctx)
	defer cancel()
	for n.Lease.Valid() {
		once, cancel := context.WithTimeout(ctx, timeout)
		stored, err := n.opts.Store.Peek(once, clientID)
		cancel()
		if err != nil || len(stored.State) > 0 || !n.claimedElsewhere(stored) {
			return stored, err
		}
		if !wait.For(ctx, peekAgain) {
			return store.Session{}, ctx.Err()
		}
	}
	return store.Session{}, store.ErrLeaseLost
}

func (n *Node[S]) claimedElsewhere(stored store.Session) bool {
	return stored.Node != "" && stored.Node != n.opts.Store.Node()
}

// Acquire returns the session of a client id. Unless that runs here already, it is claimed from
// the store, or from another node, and made by build. The caller must give it an event.
func (n *Node[S]) Acquire(ctx context.Context, clientID string, build Builder[S]) (S, error) {
	var none S
	for {
		request := n.newRequest()
		switch running, other := n.Sessions.beginClaiming(clientID, request); {
		case running != none:
			return running, nil
		case other == nil:
			if s, err := n.claim(ctx, clientID, request, build); !errors.Is(err, errSpent) {
				return s, err
			}
		default:
			select {
			case <-other.done:
			case <-ctx.Done():
				return none, ctx.Err()
			}
		}
	}
}

func (n *Node[S]) newRequest() *claimRequest {
	return &claimRequest{term: n.Lease.Term(), done: make(chan struct{})}
}

func (n *Node[S]) mayClaim(request *claimRequest) error {
	switch {
	case n.Sessions.Closed():
		return ErrStopping
	case !request.term.Valid():
		return store.ErrLeaseLost
	}
	return nil
}

func (n *Node[S]) claim(ctx context.Context, clientID string, request *claimRequest, build Builder[S]) (none S, err error) {
	defer n.Sessions.endClaiming(clientID)
	if err := n.mayClaim(request); err != nil {
		return none, err
	}
	ctx, cancel := request.term.bound(ctx)
	defer cancel()
	stored, err := n.opts.Store.Acquire(ctx, clientID)
	if err != nil {
		return none, err
	}
	return n.run(stored, request, build)
}

// run starts a claimed session, unless it runs already. It does nothing until its first event.
func (n *Node[S]) run(stored store.Session, request *claimRequest, build Builder[S]) (running S, err error) {
	claim := &Claim{Claim: stored.Claim, ClientID: stored.ClientID, Term: request.term}
	s, err := build(stored, claim)
	if err != nil {
		return running, n.Damaged.setAside(stored, err)
	}
	for {
		s.Start(func() bool {
			if running, err = n.Sessions.add(s, request); running == s {
				n.Damaged.forget(stored.ClientID)
			}
			return running == s
		})
		if err != nil || !claim.supersedes(running.Claim()) {
			return running, err
		}
		// The older claim is void in the store, and its session is about to hear so.
		select {
		case <-running.Claim().Done():
		case <-request.term.ctx.Done():
			var none S
			return none, store.ErrLeaseLost
		}
	}
}

// watchForOrphans claims the sessions that other nodes have given up, or lost with their lease.
func (n *Node[S]) watchForOrphans() {
	for {
		select {
		case <-n.life.Done():
			return
		case <-n.opts.Store.Vacated():
		case <-n.orphans:
		}
		// A new term looks again by itself.
		if err := n.claimOrphans(n.life); err != nil && n.Lease.Valid() && !n.Sessions.Closed() {
			n.opts.Logger.Error().Err(err).Msg("sessions that no node runs could not be claimed")
			if wait.For(n.life, time.Second) {
				n.orphans.Send()
			}
		}
	}
}

// claimOrphans claims all sessions before it wakes any, so that each link knows
// of the others it has to wait for. In a cluster no node knows them all, and a
// large move is not held up for it.
func (n *Node[S]) claimOrphans(ctx context.Context) error {
	var claimed []S
	term := n.Lease.Term()
	defer func() {
		for _, s := range claimed {
			s.Wake()
		}
		if len(claimed) > 0 && n.Lease.Shared() {
			n.opts.Logger.Info().Int("sessions", len(claimed)).Msg("this node has claimed sessions that no node ran")
		}
	}()
	for {
		batch, more, err := n.claimBatch(ctx)
		if claimed = append(claimed, batch...); err != nil || !more {
			if err == nil && !term.settled.Swap(true) {
				n.opts.Settled()
			}
			return err
		}
		if n.Lease.Shared() && len(claimed) >= maxUnstarted {
			n.orphans.Send()
			return nil
		}
	}
}

func (n *Node[S]) claimBatch(ctx context.Context) (claimed []S, more bool, err error) {
	request := n.newRequest()
	n.Sessions.setOrphanRequest(request)
	defer n.Sessions.setOrphanRequest(nil)
	if err := n.mayClaim(request); err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, StoreTimeout)
	defer cancel()
	ctx, cancel = request.term.bound(ctx)
	defer cancel()
	batch, err := n.opts.Store.AcquireUnclaimed(ctx, orphanBatch)
	if err != nil {
		return nil, false, fmt.Errorf("reading the stored sessions: %w", err)
	}
	// The rest of the batch is claimed too, whatever becomes of one session.
	// Decoding them is most of a start, so each processor takes a part.
	parts := make([][]S, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for i := range parts {
		workers.Go(func() {
			for _, stored := range batch[i*len(batch)/len(parts) : (i+1)*len(batch)/len(parts)] {
				if store.IsLink(stored.ClientID) {
					n.opts.TakeLink(stored, request.term)
				} else if s, err := n.run(stored, request, n.opts.Build); err == nil {
					parts[i] = append(parts[i], s)
				}
			}
		})
	}
	workers.Wait()
	return slices.Concat(parts...), len(batch) == orphanBatch, nil
}
