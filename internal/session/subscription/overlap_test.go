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

func allFilters() []string {
	filters := []string{"#"}
	for _, name := range names(3, "a", "", "$c", "+") {
		if filters = append(filters, name+"/#"); name != "" {
			filters = append(filters, name)
		}
	}
	return filters
}

func TestAFilterCoversAnotherIfNoTopicMatchesOnlyThat(t *testing.T) {
	t.Parallel()
	filters, topics := allFilters(), names(4, "a", "b", "", "$c")
	for _, inner := range filters {
		matching := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !Matches([]byte(inner), []byte(topic)) })
		for _, outer := range filters {
			want := !slices.ContainsFunc(matching, func(topic string) bool { return !Matches([]byte(outer), []byte(topic)) })
			if got := Covers([]byte(outer), []byte(inner)); got != want {
				t.Fatalf("Covers(%q, %q) is %t", outer, inner, got)
			}
		}
	}
}

func TestFiltersOverlapIfSomeTopicMatchesBoth(t *testing.T) {
	t.Parallel()
	filters, topics := allFilters(), names(3, "a", "", "$c")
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
