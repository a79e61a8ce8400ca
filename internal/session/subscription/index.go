package subscription

import (
	"bytes"
	"iter"
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const (
	// A node is split by the next level once it has more than maxUnsplit filters.
	maxUnsplit = 16
	// No node deeper than maxDepth is split, since a filter may have 32,000 levels.
	maxDepth = 16
)

// Indexed is what an Index holds.
type Indexed interface {
	comparable
	TopicFilter() []byte
}

// Index narrows down the filters that may match a topic. It is a tree of levels that grows only
// where it is crowded, so a session with a few filters has just a list.
type Index[T Indexed] struct {
	subs []T
	// byLevel is nil until the node is split. Filters that end here, or go on with #, stay in subs.
	byLevel map[string]*Index[T]
}

// Add takes one that it does not have.
func (x *Index[T]) Add(sub T) { x.add(sub, levelsOf(sub)) }

// Remove undoes Add.
func (x *Index[T]) Remove(sub T) { x.remove(sub, levelsOf(sub)) }

// Matching yields those whose filter matches a topic, in no order.
func (x *Index[T]) Matching(topic []byte) iter.Seq[T] {
	return func(yield func(T) bool) { x.matching(topic, levels{rest: topic}, yield) }
}

// levels is what is left of a topic or a filter.
type levels struct {
	rest  []byte
	depth int
	ended bool
}

func levelsOf[T Indexed](sub T) levels {
	_, filter, _ := packet.SplitShared(sub.TopicFilter())
	return levels{rest: filter}
}

// next returns the level that leads to a child, if there is one.
func (l levels) next() (level []byte, after levels, found bool) {
	level, rest, more := bytes.Cut(l.rest, []byte("/"))
	return level, levels{rest, l.depth + 1, !more}, !l.ended && string(level) != "#"
}

func (x *Index[T]) add(sub T, at levels) {
	if level, after, found := at.next(); found && x.byLevel != nil {
		child := x.byLevel[string(level)]
		if child == nil {
			child = new(Index[T])
			x.byLevel[string(level)] = child
		}
		child.add(sub, after)
		return
	}
	if x.subs = append(x.subs, sub); len(x.subs) > maxUnsplit && x.byLevel == nil && at.depth < maxDepth {
		x.split(at.depth)
	}
}

func (x *Index[T]) split(depth int) {
	crowd := x.subs
	x.subs, x.byLevel = nil, map[string]*Index[T]{}
	for _, sub := range crowd {
		at := levelsOf(sub)
		for at.depth < depth {
			_, at, _ = at.next()
		}
		x.add(sub, at)
	}
}

func (x *Index[T]) remove(sub T, at levels) {
	if level, after, found := at.next(); found && x.byLevel != nil {
		child := x.byLevel[string(level)]
		if child.remove(sub, after); len(child.subs)+len(child.byLevel) == 0 {
			delete(x.byLevel, string(level))
		}
	} else if i := slices.Index(x.subs, sub); i >= 0 {
		x.subs = slices.Delete(x.subs, i, i+1)
	}
}

// matching reports whether yield wants more. x may be nil.
func (x *Index[T]) matching(topic []byte, at levels, yield func(T) bool) bool {
	if x == nil {
		return true
	}
	for _, sub := range x.subs {
		if Matches(sub.TopicFilter(), topic) && !yield(sub) {
			return false
		}
	}
	if x.byLevel == nil || at.ended {
		return true
	}
	level, after, _ := at.next()
	return x.byLevel["+"].matching(topic, after, yield) && (string(level) == "+" || x.byLevel[string(level)].matching(topic, after, yield))
}
