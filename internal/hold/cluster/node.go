// Package cluster decides which node runs a session, and moves sessions between nodes. It knows a
// session only as something that can be started, stopped and handed over.
//
// A node holds a lease on the store, and under that lease a claim on each session that it runs. The
// store refuses the writes of a claim that is void, so a session never has two writers. A single
// node with the embedded store is a cluster of one, whose lease lasts for ever.
//
// A session's own lock comes before any lock of this package.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// ErrStopping says that the node takes no more sessions.
var ErrStopping = errors.New("mqttwall is stopping")

// Session is a session that this node runs. Once it has finished by itself, it
// calls Node.Unclaim or, if its claim is void, Node.Forget.
type Session interface {
	comparable
	Claim() *Claim
	// Start takes the session up if register reports true. No event may reach it between the two.
	Start(register func() bool)
	// Wake is the first event of a session that no client has asked for.
	Wake()
	// Stop and HandOver have it close its connections in good order, and then finish.
	Stop()
	HandOver()
	// Drop finishes it at once, storing nothing more.
	Drop(why string)
	Finished() bool
}

// Builder makes a Session of one that has been claimed. An error means that its state is damaged.
type Builder[S Session] func(stored store.Session, claim *Claim) (S, error)

// Options are what a Node works with.
type Options[S Session] struct {
	Store store.Store
	// Build is for sessions that no client has asked for.
	Build Builder[S]
	// TakeLink is given each stored shared link that the node claims. Settled is called when Term.Settled has become true.
	TakeLink func(store.Session, *Term)
	Settled  func()
	Audit    *audit.Log
	Logger   zerolog.Logger
}

// Node is this process as a member of its cluster.
type Node[S Session] struct {
	Lease    Lease
	Sessions Registry[S]
	Damaged  Damaged

	opts     Options[S]
	life     context.Context //nolint:containedctx // it bounds all that the node does in the background
	workers  sync.WaitGroup
	orphans  wait.Signal // asks for a look at the sessions that no node has claimed
	finished unclaimer
}

// Join takes a lease. The node works until life ends, and Leave must follow that.
func Join[S Session](ctx, life context.Context, opts Options[S]) (*Node[S], error) {
	n := &Node[S]{opts: opts, life: life, orphans: wait.NewSignal(), finished: unclaimer{wake: wait.NewSignal()}}
	n.Lease.store = opts.Store
	n.Sessions.init()
	n.Damaged = Damaged{store: opts.Store, lease: &n.Lease, audit: opts.Audit, log: opts.Logger, byID: map[string]DamagedError{}}
	if err := n.Lease.begin(ctx, life); err != nil {
		return nil, fmt.Errorf("joining the store: %w", err)
	}
	return n, nil
}

// Start takes up the stored sessions that no other node runs.
func (n *Node[S]) Start(ctx context.Context) error {
	n.workers.Go(func() { n.Lease.keep(n.life, n.leaseLost, n.leaseRegained) })
	n.workers.Go(func() { n.finished.run(n.life, &n.Lease, n.Sessions.remove) })
	if n.Lease.Shared() {
		// A node must be able to join its cluster whatever one session or one call of the store does.
		n.orphans.Send()
	} else if err := n.claimOrphans(ctx); err != nil {
		n.dropAll("mqttwall could not start")
		return err
	}
	n.workers.Go(n.handOverOnRequest)
	n.workers.Go(n.watchForOrphans)
	return nil
}

// Leave gives up the lease, and with it every claim.
func (n *Node[S]) Leave() {
	n.workers.Wait()
	for _, claim := range n.finished.take() {
		n.Sessions.remove(claim)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := n.opts.Store.Abandon(ctx); err != nil {
		n.opts.Logger.Warn().Err(err).Msg("the sessions could not be handed over; other nodes take them when the lease runs out")
	}
}

// Unclaim gives up a finished session that stays in the store.
func (n *Node[S]) Unclaim(claim *Claim) { n.finished.add(claim) }

// Forget is for a finished session whose claim is void, or about to be.
func (n *Node[S]) Forget(claim *Claim) { n.Sessions.remove(claim) }

func (n *Node[S]) dropAll(why string) {
	for _, s := range n.Sessions.All() {
		s.Drop(why)
	}
}

func (n *Node[S]) leaseLost(cause error) {
	n.dropAll(store.ErrLeaseLost.Error())
	const detail = "this node's lease ran out: it gives up its held sessions until the database answers"
	n.opts.Logger.Error().Err(cause).Msg(detail)
	n.opts.Audit.Write(audit.Record{Event: audit.Session, Rule: "node.lease_lost", Detail: notice.Sentence(detail)})
}

func (n *Node[S]) leaseRegained() {
	n.opts.Logger.Info().Msg("this node has a lease again")
	n.orphans.Send()
}
