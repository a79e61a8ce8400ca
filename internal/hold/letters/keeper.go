// Package letters keeps the total of all dead letters within a limit. Dead letters outlive their
// sessions, so no session can do that.
//
// The limit follows the commits and holds none up, so the total may pass it for a moment.
package letters

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// Rule names the limit in the audit log.
const Rule = "budget.dead_letters"

const (
	// Between two looks the keeper rests this long, or this many times as long as its count took.
	// That finds what other nodes have added and what the operator has deleted.
	minRest, restFactor = 2 * time.Second, 50
	// minPause is the least rest even when the limit is passed.
	minPause = 100 * time.Millisecond
	// reminderInterval is how often the log repeats a lasting state.
	reminderInterval = time.Hour

	lockName = "dead letters"
	// unsettled is a total that no count gives.
	unsettled = -1
)

// Locker lets one node of a cluster at a time delete letters.
type Locker interface {
	Lock(ctx context.Context, name string) error
	Unlock(ctx context.Context, name string) error
}

// Options need a Store.
type Options struct {
	Store store.Store
	// Locks is nil where no other node shares the store.
	Locks  Locker
	Audit  *audit.Log
	Logger zerolog.Logger
}

// Keeper applies the limit. Its methods are safe for concurrent use, and only Stop waits.
type Keeper struct {
	opts Options
	stop context.CancelFunc
	done chan struct{}
	wake wait.Signal

	// newLimit is one that has yet to come into force.
	newLimit      atomic.Pointer[int64]
	used, ceiling atomic.Int64

	// These belong to the keeper's goroutine. settled is the total at the last look that left nothing to do.
	limit, settled int64
	reminded       time.Time
}

// Start returns at once, and counts in the background. A limit of 0 is none.
func Start(limit int64, opts Options) *Keeper {
	k := newKeeper(limit, opts)
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	go k.run(ctx)
	return k
}

func newKeeper(limit int64, opts Options) *Keeper {
	k := &Keeper{opts: opts, done: make(chan struct{}), wake: wait.NewSignal()}
	k.newLimit.Store(&limit)
	return k
}

// SetLimit sets the limit of every node that shares the store. It deletes nothing by itself.
func (k *Keeper) SetLimit(limit int64) {
	k.newLimit.Store(&limit)
	k.hurry()
}

// Used returns the bytes of all dead letters, as last counted and with what was added since.
func (k *Keeper) Used() int64 { return k.used.Load() }

// Ceiling returns the total beyond which letters are deleted, or 0 for none. It is above the limit
// while letters are kept that were stored before the limit was set.
func (k *Keeper) Ceiling() int64 { return k.ceiling.Load() }

// Added says that a commit has stored dead letters. Without it the keeper only reacts later.
func (k *Keeper) Added(bytes int64) {
	if used, ceiling := k.used.Add(bytes), k.Ceiling(); bytes > 0 && ceiling > 0 && used > ceiling {
		k.hurry()
	}
}

// Stop returns when the keeper has left the store alone. It may be repeated.
func (k *Keeper) Stop() {
	k.stop()
	<-k.done
}

func (k *Keeper) hurry() {
	k.wake.Send()
}

func (k *Keeper) run(ctx context.Context) {
	defer close(k.done)
	for failing := false; ctx.Err() == nil; {
		counting, err := k.look(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			k.opts.Logger.Error().Err(err).Msg("cannot apply sessions.max_dead_letter_bytes, and keeps trying")
		}
		failing = err != nil
		rest(ctx, max(minPause, counting), nil)
		if failing {
			rest(ctx, minRest, nil)
		} else {
			rest(ctx, max(minRest, restFactor*counting), k.wake)
		}
	}
}

func rest(ctx context.Context, length time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(length):
	case <-wake:
	case <-ctx.Done():
	}
}

// look counts the letters and does what that calls for. It returns how long the count took.
func (k *Keeper) look(ctx context.Context) (counting time.Duration, err error) {
	start, newLimit := time.Now(), k.newLimit.Load()
	used, err := k.count(ctx)
	counting = time.Since(start)
	if err != nil || newLimit == nil && used == k.settled {
		return counting, err
	}
	stored, due, err := k.readTerms(ctx, used, newLimit)
	if err == nil && (stored != due || due.exceededBy(used)) {
		used, due, err = k.enforce(ctx, newLimit)
	}
	if err != nil {
		return counting, err
	}
	k.newLimit.CompareAndSwap(newLimit, nil)
	k.limit, k.settled = due.Limit, used
	k.ceiling.Store(due.ceiling())
	if due.Surplus > 0 && (newLimit != nil || time.Since(k.reminded) > reminderInterval) {
		k.reminded = time.Now()
		k.opts.Logger.Warn().Int64("bytes", k.Used()).Int64("limit", due.Limit).Int64("deleted_beyond", due.ceiling()).
			Msg("the store had more dead letters than sessions.max_dead_letter_bytes when that was set, and keeps them; retry or delete some, or raise the limit")
	}
	return counting, nil
}

func (k *Keeper) count(ctx context.Context) (int64, error) {
	used, err := k.opts.Store.DeadLetterBytes(ctx)
	if err == nil {
		k.used.Store(used)
	}
	return used, err
}

// enforce looks again under the lock, as another node may have done the work. It returns the total,
// or unsettled if it has deleted letters.
func (k *Keeper) enforce(ctx context.Context, newLimit *int64) (used int64, due terms, err error) {
	if locks := k.opts.Locks; locks != nil {
		if err := locks.Lock(ctx, lockName); err != nil {
			return 0, due, err
		}
		defer func() { _ = locks.Unlock(ctx, lockName) }() // It also runs out by itself.
	}
	if used, err = k.count(ctx); err != nil {
		return 0, due, err
	}
	stored, due, err := k.readTerms(ctx, used, newLimit)
	if err == nil && stored != due {
		err = k.writeTerms(ctx, due)
	}
	if err != nil || !due.exceededBy(used) {
		return used, due, err
	}
	freed, err := k.trim(ctx, due.target())
	k.used.Add(-freed)
	k.hurry() // More may have come meanwhile.
	return unsettled, due, err
}
