package guard

import "hash/maphash"

// Subscriptions counts one client's distinct filters against its limit. It
// keeps a keyed hash of each, so a long filter costs no more than a short one.
// The zero value is ready. It is not locked.
type Subscriptions struct{ filters map[uint64]struct{} }

var filterSeed = maphash.MakeSeed()

// Add counts filter and reports whether it is within limit. Subscribing again
// to a counted filter always is. With a limit of 0 nothing is counted.
func (s *Subscriptions) Add(filter []byte, limit int64) bool {
	key := maphash.Bytes(filterSeed, filter)
	if _, counted := s.filters[key]; counted || limit <= 0 {
		return true
	}
	if int64(len(s.filters)) >= limit {
		return false
	}
	if s.filters == nil {
		s.filters = map[uint64]struct{}{}
	}
	s.filters[key] = struct{}{}
	return true
}

// Remove frees the place of a filter that was given up, or that the broker refused.
func (s *Subscriptions) Remove(filter []byte) {
	delete(s.filters, maphash.Bytes(filterSeed, filter))
}
