package subscription

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/protocol"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func grant(s *Set, filter string) {
	s.Grant(&protocol.Filter{Subscription: packet.Subscription{Filter: []byte(filter)}}, nil, 1)
}

func TestTheIndexFindsWhatMatchingEachFilterWould(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{0, 1, maxDepth - 2} { // it is also the length of the common prefix
		chance, set := rand.New(rand.NewPCG(seed, 0)), NewSet(new(outbox.Outbox))
		name := func(words ...string) string {
			levels := slices.Repeat([]string{"a"}, int(seed))
			for range 1 + chance.IntN(4) {
				levels = append(levels, words[chance.IntN(len(words))])
			}
			return strings.Join(levels, "/")
		}
		matches := 0
		for range 600 {
			grant(&set, []string{"", "", "$share/g/"}[chance.IntN(3)]+name("a", "b", "", "$c", "+")+[]string{"", "/#"}[chance.IntN(2)])
			if all := set.Sorted(); chance.IntN(3) == 0 {
				set.Remove(all[chance.IntN(len(all))])
			}
			topic := []byte(name("a", "b", "", "$c", "+", "#"))
			want := slices.DeleteFunc(set.Sorted(), func(sub *Subscription) bool { return !Matches(sub.Filter, topic) })
			got := slices.SortedFunc(set.Matching(topic), func(a, b *Subscription) int { return int(a.serial) - int(b.serial) })
			if matches += len(want); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %d filters were found for %q, and %d match", seed, len(got), topic, len(want))
			}
		}
		for _, sub := range set.Sorted() {
			set.Remove(sub)
		}
		if left := len(set.index.subs) + len(set.index.byLevel); left > 0 || matches == 0 {
			t.Errorf("seed %d: %d entries are left, after %d matches", seed, left, matches)
		}
	}
}

func TestNoNodeOfTheIndexIsCrowded(t *testing.T) {
	t.Parallel()
	set := NewSet(new(outbox.Outbox))
	for i := range 10_000 {
		grant(&set, fmt.Sprintf([]string{"site/%d/power", "+/+/%d", "site/all/%d/#"}[i%3], i))
	}
	var crowd func(*Index[*Subscription]) int
	crowd = func(x *Index[*Subscription]) int {
		most := len(x.subs)
		for _, child := range x.byLevel {
			most = max(most, crowd(child))
		}
		return most
	}
	if most := crowd(&set.index); most > maxUnsplit {
		t.Errorf("a message may be matched against %d filters in one node", most)
	}
}
