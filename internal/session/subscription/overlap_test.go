package subscription

import (
	"slices"
	"testing"
)

// names returns all that have up to so many levels.
func names(depth int, words ...string) []string {
	all := slices.Clone(words)
	if depth > 1 {
		for _, rest := range names(depth-1, words...) {
			for _, word := range words {
				all = append(all, word+"/"+rest)
			}
		}
	}
	return all
}

func TestFiltersOverlapIfSomeTopicMatchesBoth(t *testing.T) {
	t.Parallel()
	filters := []string{"#"}
	for _, name := range names(3, "a", "", "$c", "+") {
		if filters = append(filters, name+"/#"); name != "" {
			filters = append(filters, name)
		}
	}
	topics := names(3, "a", "", "$c")
	for _, a := range filters {
		for _, b := range filters {
			want := slices.ContainsFunc(topics, func(topic string) bool {
				return Matches([]byte(a), []byte(topic)) && Matches([]byte(b), []byte(topic))
			})
			if got := Overlap([]byte(a), []byte(b)); got != want {
				t.Fatalf("Overlap(%q, %q) is %t", a, b, got)
			}
		}
	}
}
