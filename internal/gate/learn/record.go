package learn

import (
	"slices"
	"sync"
)

// maxTopics limits a record's patterns for each operation.
const maxTopics = 128

// record is a Seen that connections add to. It has a lock of its own, so that clients do not wait for each other.
type record struct {
	share *share

	mu    sync.Mutex
	seen  Seen
	drawn [operations]int // from the share
	// lastWidened is how many topics were left by the last search for levels that vary.
	lastWidened [operations]uint8
}

func (r *record) note(connections uint64, freeID, uncheckedName bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen.Connections += connections
	r.seen.FreeID, r.seen.UncheckedName = r.seen.FreeID || freeID, r.seen.UncheckedName || uncheckedName
}

// use reports whether the pattern was new. One that is not allocates nothing.
func (r *record) use(op operation, pattern []byte, uses uint64, marks Marks) (isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	topics := r.seen.topics(op)
	if countIfCovered(*topics, pattern, uses, marks) {
		return false
	}
	*topics = r.fit(op, topics.with(Topic{string(pattern), uses, marks})).trimmed()
	more := r.toDraw(op, *topics)
	r.share.charge(more)
	r.drawn[op] += more
	r.share.pool.changed.Store(true)
	return true
}

func (r *record) countIfKnown(op operation, pattern []byte, marks Marks) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return countIfCovered(*r.seen.topics(op), pattern, 1, marks)
}

// fit widens topics until they are within the limits. It leaves room, so that it has work only now and then.
func (r *record) fit(op operation, topics Topics) Topics {
	overflows, affordable := len(topics) > maxTopics, func() bool { return r.share.affords(r.toDraw(op, topics)) }
	if overflows || len(topics) >= 2*int(r.lastWidened[op]) || !affordable() {
		topics = topics.widened()
		r.lastWidened[op] = uint8(len(topics))
	}
	if overflows {
		topics = topics.squeezed(maxTopics * 3 / 4)
	}
	for !affordable() {
		topics = topics.squeezed(len(topics) * 3 / 4)
	}
	return topics
}

func (r *record) toDraw(op operation, topics Topics) int {
	return max(0, topics.size()-tiers[r.seen.Tier].allowance) - r.drawn[op]
}

func (r *record) snapshot() Seen {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.seen
	seen.Publish, seen.Subscribe = slices.Clone(seen.Publish), slices.Clone(seen.Subscribe)
	return seen
}
