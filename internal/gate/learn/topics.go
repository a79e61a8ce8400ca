package learn

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Marks say why a pattern is not just what a client sent.
type Marks uint8

// The marks. They are stored, so their values must not change.
const (
	Varied     Marks = 1 << iota // a level changed from message to message
	Pooled                       // a level changed from client to client
	Squeezed                     // a limit on the summary was reached
	Unwritable                   // a rule cannot spell the topic out
	Delivered                    // messages came, by a subscription that was not seen
)

// Topic is a pattern of the rules' language, and the evidence for it.
type Topic struct {
	Pattern string `json:"pattern"`
	Uses    uint64 `json:"uses"`
	Marks   Marks  `json:"marks,omitempty"`
}

// Topics are patterns of which none covers another.
type Topics []Topic

// topicOverhead is the memory of a Topic beside its text, with the slack of its slice.
const topicOverhead = 48

func (ts Topics) size() (bytes int) {
	for i := range ts {
		bytes += topicOverhead + len(ts[i].Pattern)
	}
	return bytes
}

// trimmed gives back the room of patterns that a wider one has replaced, which size does not count.
func (ts Topics) trimmed() Topics {
	if room := len(ts) + len(ts)/2; cap(ts) > room {
		return append(make(Topics, 0, room), ts...)
	}
	return ts
}

func (ts Topics) patterns() []string {
	patterns := make([]string, len(ts))
	for i := range ts {
		patterns[i] = ts[i].Pattern
	}
	return patterns
}

// countIfCovered reports whether one of ts covers pattern, and adds the uses to that one.
func countIfCovered[Text string | []byte](ts Topics, pattern Text, uses uint64, marks Marks) bool {
	for i := range ts {
		if t := &ts[i]; covers(t.Pattern, pattern) {
			// What a client has itself sent needs no excuse.
			if t.Uses += uses; marks == 0 && t.Pattern == string(pattern) {
				t.Marks = 0
			}
			return true
		}
	}
	return false
}

// with adds t, in place of those that it covers.
func (ts Topics) with(t Topic) Topics {
	if countIfCovered(ts, t.Pattern, t.Uses, t.Marks) {
		return ts
	}
	ts = slices.DeleteFunc(ts, func(narrow Topic) bool {
		covered := covers(t.Pattern, narrow.Pattern)
		if covered {
			t.Uses += narrow.Uses
		}
		return covered
	})
	return append(ts, t)
}

// widened has a + in each level that varies.
func (ts Topics) widened() Topics {
	if len(ts) < manyRandomValues {
		return ts
	}
	patterns := widen(ts.patterns(), func(i int) int { return i })
	if slices.Equal(patterns, ts.patterns()) {
		return ts
	}
	var fewer Topics
	for i, t := range ts {
		if patterns[i] != t.Pattern {
			t.Pattern, t.Marks = patterns[i], t.Marks|Varied
		}
		fewer = fewer.with(t)
	}
	return fewer
}

// squeezed has at most limit patterns. It puts # where the topics branch most, which spares the orderly ones.
func (ts Topics) squeezed(limit int) Topics {
	if len(ts) <= limit {
		return ts
	}
	for _, trunk := range ts.trunks() {
		if ts = ts.with(Topic{Pattern: trunk + "#", Marks: Squeezed}); len(ts) <= limit {
			return ts
		}
	}
	return ts.with(Topic{Pattern: everyTopic, Marks: Squeezed})
}

// trunks returns the starts of patterns at which they part, first those with the most branches.
func (ts Topics) trunks() []string {
	patterns, branches := ts.patterns(), map[string]int{}
	for i := range patterns {
		patterns[i] += "/" // so that those with the same levels sort together
	}
	slices.Sort(patterns)
	for i := 1; i < len(patterns); i++ {
		a, b, n := patterns[i-1], patterns[i], 0
		for n < min(len(a), len(b)) && a[n] == b[n] {
			n++
		}
		branches[a[:strings.LastIndexByte(a[:n], '/')+1]]++
	}
	return slices.SortedFunc(maps.Keys(branches), func(a, b string) int {
		return cmp.Or(branches[b]-branches[a], len(b)-len(a), strings.Compare(a, b))
	})
}
