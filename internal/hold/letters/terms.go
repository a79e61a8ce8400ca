package letters

import (
	"context"
	"encoding/json"
)

// termsNote has the terms for all nodes and across restarts. It exists only while there are dead
// letters, so that a store without content stays empty enough for a restore.
const termsNote = "dead letter limit"

// terms say when letters are deleted.
type terms struct {
	Limit int64 `json:"limit"`
	// Surplus is what the store held when the limit was set below that. It does not count toward the
	// limit, so that neither an upgrade nor a slip in the config destroys letters. It shrinks with the
	// total, and ends when that is within the limit.
	Surplus int64 `json:"surplus,omitempty"`
	// noted says that the note exists.
	noted bool
}

func (t terms) ceiling() int64 { return t.Limit + t.Surplus }

func (t terms) exceededBy(used int64) bool { return t.Limit > 0 && used > t.ceiling() }

// target leaves room for a tenth of the limit, since finding what to delete reads all letters.
func (t terms) target() int64 { return t.ceiling() - t.Limit/10 }

// next returns the terms for a total, and for a new limit if there is one.
func (t terms) next(used int64, newLimit *int64) terms {
	if newLimit != nil {
		if !t.noted || t.Limit == 0 || *newLimit < t.Limit {
			t.Surplus = used
		}
		t.Limit = *newLimit
	}
	t.Surplus = min(t.Surplus, used)
	if t.Limit == 0 || used <= t.Limit {
		t.Surplus = 0
	}
	t.noted = used > 0
	return t
}

// readTerms returns the terms as they are stored, and as they should be.
func (k *Keeper) readTerms(ctx context.Context, used int64, newLimit *int64) (stored, due terms, err error) {
	notes, err := k.opts.Store.Notes(ctx)
	if err != nil {
		return stored, due, err
	}
	if note := notes[termsNote]; note != nil && json.Unmarshal(note, &stored) == nil {
		stored.noted = true
		return stored, stored.next(used, newLimit), nil
	}
	if newLimit == nil {
		stored.Limit = k.limit
	} else {
		stored.Limit = *newLimit
	}
	return stored, stored.next(used, newLimit), nil
}

func (k *Keeper) writeTerms(ctx context.Context, t terms) error {
	if !t.noted {
		return k.opts.Store.SetNote(ctx, termsNote, nil)
	}
	note, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return k.opts.Store.SetNote(ctx, termsNote, note)
}
