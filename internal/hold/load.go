package hold

import (
	"context"
	"time"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
	"github.com/mqttwall/mqttwall/validate"
)

const (
	// maxLoads is how many reads of the store may be under way at once.
	maxLoads = 16
	// Of those, maxDeepLoads may be from queues of more than deepQueue bytes. Only the read shows
	// whether such a queue begins with a huge message.
	maxDeepLoads = 2
	deepQueue    = 1 << 20
)

// loader reads the sessions' queues.
type loader struct {
	host             *host
	slots, deepSlots chan struct{}
}

func newLoader(h *host) loader {
	return loader{host: h, slots: make(chan struct{}, maxLoads), deepSlots: make(chan struct{}, maxDeepLoads)}
}

// load is one Load of a session.
type load struct {
	actor *actor
	rows  store.Range
	class budget.Class
	deep  bool
	// expected is how many bytes the rows are likely to have.
	expected int
}

// startLoad runs under the actor's lock.
func (a *actor) startLoad(rows store.Range) {
	sum := a.machine.Summary()
	l, backlog := load{actor: a, rows: rows, class: budget.Delivery}, sum.ToBroker
	if rows.Table == store.ToDevice {
		if backlog = sum.ToDevice; !sum.Away.IsZero() {
			l.class = budget.Link // it is read only to be trimmed, for which its link may be waiting
		}
	}
	l.deep, l.expected = backlog.Bytes > deepQueue, int(backlog.Bytes/int64(max(1, backlog.Messages)))
	go a.host.loader.load(l)
}

// load tries until it can give the rows to the session, or that has finished.
func (l *loader) load(job load) {
	a := job.actor
	for failed := false; !a.Finished(); failed = true {
		err := l.loadWithinBudget(job)
		if err == nil {
			return
		}
		if !failed && a.claim.Term.Valid() && l.host.life.Err() == nil {
			l.host.Logger.Error().Err(err).Str("client_id", a.claim.ClientID).Msg("a queue cannot be read; its session waits")
		}
		if !wait.For(l.host.life, cluster.StoreRetry) {
			return
		}
	}
}

// loadWithinBudget reads again if the rows turn out to be larger than there is room for.
func (l *loader) loadWithinBudget(job load) error {
	a, pool := job.actor, &l.host.Memory.Traffic
	var room *budget.Reservation
	defer func() { pool.Free(room) }()
	for size := job.expected; !a.Finished(); {
		if pool.Free(room); size > freeTraffic {
			if room = l.awaitRoom(job, size); room == nil {
				return l.host.life.Err()
			}
		}
		entries, err := l.read(job)
		if err != nil {
			return err
		}
		reserved := size
		size = 0
		for _, e := range entries {
			size += len(e.Value)
		}
		var more *budget.Reservation
		if size > max(reserved, freeTraffic) {
			if more = pool.TryReserve(job.class, size-reserved); more == nil {
				continue
			}
		}
		a.do(func(time.Time) { a.machine.Loaded(job.rows.Table, entries) })
		pool.Free(more)
		break
	}
	return nil
}

func (l *loader) awaitRoom(job load, size int) *budget.Reservation {
	const worthTelling = 2 * time.Second
	a := job.actor
	defer time.AfterFunc(worthTelling, func() {
		a.inspect(func() {
			owner, _ := a.machine.Owner()
			l.host.Gate.NewLink(owner).Starved(validate.FromBroker)
		})
	}).Stop()
	return l.host.Memory.Traffic.Await(l.host.life, job.class, size)
}

func (l *loader) read(job load) ([]store.Entry, error) {
	h, needed := l.host, []chan struct{}{l.deepSlots, l.slots}
	if !job.deep {
		needed = needed[1:]
	}
	for _, slots := range needed {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-h.life.Done():
			return nil, context.Cause(h.life)
		}
	}
	// The last row may be of any size.
	ctx, cancel := h.node.Lease.StoreContext(job.rows.MaxBytes + h.policy.maxPacketSize())
	defer cancel()
	return readMessages(ctx, h.Store, job.actor.claim.Session, job.rows)
}

// readMessages reads rows of a queue, with the bodies that they refer to.
func readMessages(ctx context.Context, from store.Store, id store.SessionID, rows store.Range) ([]store.Entry, error) {
	entries, err := from.Read(ctx, id, rows)
	if err != nil {
		return nil, err
	}
	return queue.Resolve(entries, rows.MaxBytes, func(body queue.BodyID) ([]byte, error) {
		found, err := from.Read(ctx, body.Link, sharedlink.BodyRow(body.Key))
		if len(found) == 0 || found[0].Key != body.Key {
			return nil, err
		}
		return found[0].Value, err
	})
}

// close waits for the reads under way, and lets no more begin.
func (l *loader) close() {
	for range maxLoads {
		l.slots <- struct{}{}
	}
}
