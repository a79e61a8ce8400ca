package hold

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

const (
	// lazyDelay is how long changes that nobody waits for wait for company.
	lazyDelay = 10 * time.Millisecond
	// Once a commit has maxCommitBytes, it takes only shares of up to smallShare. So small traffic
	// waits for one short commit, and not for all that other sessions have piled up.
	maxCommitBytes = 2 << 20
	smallShare     = 4 << 10
	// It takes none at all once the small ones alone make maxSmallCommitBytes.
	maxSmallCommitBytes = 16 << 20
)

// committer is the one group commit. While it waits for the disk, the sessions
// gather their next changes.
type committer struct {
	host    *host
	wake    wait.Signal
	failure atomic.Pointer[error]
	observe atomic.Pointer[func(time.Duration)]
	// refused are the shares that the disk had no room for. They wait apart, so that others can drain.
	refused []pending

	// fanOut keeps a commit from taking some of a message's sessions while a hub is still giving it to the others.
	fanOut sync.Mutex

	mu    sync.Mutex
	dirty []*actor
	// deliveries are the hubs' shares of the next commit, in order.
	deliveries []pending
	lazy       *time.Timer
}

// pending is one session's or one hub's share of a commit.
type pending struct {
	writer  writer
	ready   outbox.Ready
	waiters []chan<- struct{}
	// delivery is set for a hub. unstored says that some of its sessions' changes may not be stored with it.
	delivery *sharedlink.Delivery
	unstored bool
}

// writer is an actor or a hub, as the committer sees it.
type writer interface {
	storeClaim() store.Claim
	committed(p pending, fenced bool)
	// diskIsFull closes what would be waiting for the commit, and reports whether the writer still runs.
	diskIsFull() bool
	Finished() bool
}

func (c *committer) init(h *host) {
	c.host, c.wake = h, wait.NewSignal()
	c.lazy = time.AfterFunc(lazyDelay, c.hurry)
}

// add queues a session for the next commit, which starts within lazyDelay.
func (c *committer) add(a *actor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dirty = append(c.dirty, a); len(c.dirty) == 1 {
		c.lazy.Reset(lazyDelay)
	}
}

func (c *committer) addDelivery(p pending) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deliveries = append(c.deliveries, p)
	c.hurry()
}

// hurry starts the next commit as soon as the present one is done.
func (c *committer) hurry() {
	c.wake.Send()
}

func (c *committer) run() {
	idle := time.NewTicker(time.Second)
	defer idle.Stop()
	defer c.lazy.Stop()
	for {
		select {
		case <-c.host.life.Done():
			return
		case <-idle.C:
			again := c.refused
			c.refused = nil
			c.commit(again)
		case <-c.wake:
		}
		c.host.space.measure(len(c.refused) > 0)
		c.commit(c.collect())
	}
}

func (c *committer) collect() []pending {
	c.fanOut.Lock()
	defer c.fanOut.Unlock()
	c.mu.Lock()
	dirty, deliveries := c.dirty, c.deliveries
	c.dirty, c.deliveries = nil, nil
	c.lazy.Stop()
	c.mu.Unlock()

	batch := append(make([]pending, 0, min(len(dirty), 1024)), deliveries...)
	if len(c.refused) > 0 {
		batch = c.behindRefused(batch)
	}
	later, size, small := dirty[:0], 0, 0
	for _, a := range dirty {
		if !a.account.bound.Load() && (small >= maxSmallCommitBytes || size >= maxCommitBytes && a.account.uncommitted.Load() > smallShare) {
			later = append(later, a)
		} else if p, ok := a.takeReady(); ok {
			batch = append(batch, p)
			share := p.ready.Stores()
			size, small = size+share, small+min(share, smallShare)
		}
	}
	if len(later) > 0 {
		c.mu.Lock()
		c.dirty = append(later, c.dirty...)
		c.mu.Unlock()
		c.hurry()
	}
	return batch
}

// commit tries until the batch is stored or none of its sessions is this node's any more.
func (c *committer) commit(batch []pending) {
	for len(batch) > 0 {
		fenced, err := c.write(batch)
		if err == nil {
			c.recovered()
			slices.Sort(fenced)
			for _, p := range batch {
				_, void := slices.BinarySearch(fenced, p.writer.storeClaim().Session)
				p.writer.committed(p, void)
			}
			return
		}
		if c.host.life.Err() != nil {
			return
		}
		if errors.Is(err, store.ErrFull) {
			c.commitApart(batch)
			return
		}
		if c.failure.Swap(&err) == nil {
			c.host.Logger.Error().Err(err).Msg("the store takes no writes; held sessions acknowledge nothing until it does")
		}
		if !wait.For(c.host.life, cluster.StoreRetry) {
			return
		}
		batch = slices.DeleteFunc(batch, func(p pending) bool { return p.writer.Finished() })
	}
	c.failure.Store(nil)
}

func (c *committer) write(batch []pending) ([]store.SessionID, error) {
	writes, size := make([]store.Write, len(batch)), 0
	for i, p := range batch {
		size += p.ready.Stores()
		writes[i] = store.Write{Claim: p.writer.storeClaim(), Changes: p.ready.Changes, Remove: p.ready.Remove}
	}
	ctx, cancel := c.host.node.Lease.StoreContext(size)
	defer cancel()
	start := time.Now()
	c.host.Driver.Lull.Begin() // what arrives from now on is for the next commit
	fenced, err := c.host.Store.Commit(ctx, writes)
	c.host.Driver.Lull.End()
	if observe := c.observe.Load(); observe != nil && err == nil {
		(*observe)(time.Since(start))
	}
	if err == nil {
		c.host.Letters.Added(deadLetterBytes(writes))
	}
	return fenced, err
}

func deadLetterBytes(writes []store.Write) (bytes int64) {
	for _, write := range writes {
		for _, change := range write.Changes {
			if change.Table == store.DeadLetters {
				bytes += int64(len(change.Value))
			}
		}
	}
	return bytes
}

// commitApart finds the shares of a batch that do not fit, and commits the others.
func (c *committer) commitApart(batch []pending) {
	for i := range batch {
		batch[i].unstored = true
	}
	if half := len(batch) / 2; half > 0 {
		c.commit(batch[:half])
		c.commit(c.behindRefused(batch[half:]))
		return
	}
	// The session's own goodbye to the broker waits behind its share.
	if batch[0].writer.diskIsFull() {
		c.refused = append(c.refused, batch[0])
		c.host.space.set(false, true)
	}
}

// behindRefused keeps a hub's shares in order, and returns the others. None counts as stored, as a
// session that waits for the disk may have been among its receivers.
func (c *committer) behindRefused(batch []pending) (others []pending) {
	for _, p := range batch {
		p.unstored = true
		if p.delivery != nil && slices.ContainsFunc(c.refused, func(earlier pending) bool { return earlier.writer == p.writer }) {
			c.refused = append(c.refused, p)
		} else {
			others = append(others, p)
		}
	}
	return others
}

func (c *committer) recovered() {
	if c.failure.Swap(nil) != nil {
		c.host.Logger.Info().Msg("the store takes writes again")
	}
}
