package history

import "time"

const (
	slots      = 12
	slotLength = time.Hour / slots
)

// tally counts for an hour, in slots of which the oldest drops out as the hour moves on.
type tally struct {
	counts   [slots]uint64
	lastSlot int64
}

func (t *tally) add(slot int64, n uint64) {
	t.advance(slot)
	t.counts[t.lastSlot%slots] += n
}

func (t *tally) advance(slot int64) {
	for s := max(t.lastSlot, slot-slots) + 1; s <= slot; s++ {
		t.counts[s%slots] = 0
	}
	t.lastSlot = max(t.lastSlot, slot)
}

func (t *tally) total() (sum uint64) {
	for _, n := range t.counts {
		sum += n
	}
	return sum
}
