package letters

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/store"
)

const (
	// One deletion takes this many letters, or a page's bytes, so that the commits go on between.
	maxBatch = 256
	// deleteTimeout bounds a deletion, which a stop waits for so that it is audited.
	deleteTimeout = 5 * time.Second
)

// trim deletes the oldest letters of the client ids that have most, until the total is at target.
func (k *Keeper) trim(ctx context.Context, target int64) (freed int64, err error) {
	all := census{shares: map[uint64]*share{}}
	err = k.walk(ctx, 0, math.MaxInt64, func(clientID string, letter store.DeadLetterSize) error {
		all.add(clientID, letter)
		return nil
	})
	excess := all.total - target
	if err != nil || excess <= 0 {
		return 0, err
	}
	level, above := all.level(excess)
	first, last := above[0].first, above[0].last
	for _, s := range above {
		first, last = min(first, s.first), max(last, s.last)
	}

	// First go the letters that leave their client at the level or above.
	doomed := batch{keeper: k}
	err = k.walk(ctx, first, last, func(clientID string, letter store.DeadLetterSize) error {
		switch s := all.of(clientID); {
		case s == nil || s.bytes <= level || s.oldest.Size > 0 || letter.Session > s.last:
		case s.bytes-letter.Size < level:
			s.oldest = letter
		default:
			s.bytes, excess = s.bytes-letter.Size, excess-letter.Size
			return doomed.add(ctx, clientID, letter)
		}
		return nil
	})
	// One more would take each below it, so only as many lose one as must.
	slices.SortFunc(above, compareShares)
	for _, s := range above {
		if err != nil || excess <= 0 || s.oldest.Size == 0 {
			continue
		}
		var clientID string
		clientID, err = k.sender(ctx, s.oldest)
		if excess -= s.oldest.Size; err == nil {
			err = doomed.add(ctx, clientID, s.oldest)
		}
	}
	if err == nil {
		err = doomed.delete(ctx)
	}
	return doomed.freed, err
}

// batch gathers letters to delete.
type batch struct {
	keeper       *Keeper
	ids          []store.DeadLetterID
	counts       map[string]uint64 // by client id
	bytes, freed int64
}

func (b *batch) add(ctx context.Context, clientID string, letter store.DeadLetterSize) error {
	if b.counts == nil {
		b.counts = map[string]uint64{}
	}
	b.ids, b.bytes = append(b.ids, letter.DeadLetterID), b.bytes+letter.Size
	if b.counts[clientID]++; len(b.ids) < maxBatch && b.bytes < store.MaxPageBytes {
		return nil
	}
	return b.delete(ctx)
}

// delete audits a deletion unless it surely did not happen.
func (b *batch) delete(ctx context.Context) error {
	if len(b.ids) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteTimeout)
	defer cancel()
	detail := "The dead letters passed their total limit, and this client id was among those that had most, so its oldest were deleted."
	err := b.keeper.opts.Store.RemoveDeadLetters(ctx, b.ids)
	switch {
	case err == nil:
		b.freed += b.bytes
	case errors.Is(err, store.ErrFull):
		return err
	default:
		detail += " The store did not confirm that."
	}
	for clientID, count := range b.counts {
		b.keeper.opts.Audit.Write(audit.Record{Event: audit.Dropped, Rule: Rule, Action: gate.ActionDrop, ClientID: clientID, Count: count, Detail: detail})
	}
	b.ids, b.counts, b.bytes = nil, nil, 0
	return err
}
