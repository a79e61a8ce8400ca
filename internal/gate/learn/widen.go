package learn

import (
	"slices"
	"strings"
)

// A level becomes + once it has had so many values, in patterns that are otherwise alike.
const (
	manyRandomValues = 3
	manyNumbers      = 10
	manyWords        = 32
)

// variety is what one level has been in patterns that are otherwise alike.
type variety struct {
	values  map[string]bool
	owners  map[int]bool
	random  int
	numbers bool
}

func (v *variety) isGreat() bool {
	distinct := min(len(v.values), len(v.owners))
	return distinct >= manyWords || v.numbers && distinct >= manyNumbers || min(v.random, distinct) >= manyRandomValues
}

// widen returns patterns with a + in each level that varies. The patterns of one owner count as one value.
func widen(patterns []string, ownerOf func(index int) int) []string {
	levels, outlines, depth := make([][]string, len(patterns)), make([][]string, len(patterns)), 0
	for i, pattern := range patterns {
		levels[i] = strings.Split(pattern, "/")
		outlines[i], depth = outlineOf(levels[i]), max(depth, len(levels[i]))
	}
	for at := range depth {
		alike, varieties := map[string]*variety{}, make([]*variety, len(patterns))
		for i := range patterns {
			if patterns[i] == everyTopic || at >= len(levels[i]) || !mayVary(levels[i][at], at) {
				continue
			}
			level, own := levels[i][at], outlines[i][at]
			if own != "+" {
				outlines[i][at] = "\x00"
			}
			key := strings.Join(outlines[i], "/")
			outlines[i][at] = own
			if alike[key] == nil {
				alike[key] = &variety{values: map[string]bool{}, owners: map[int]bool{}, numbers: own == "+"}
			}
			v := alike[key]
			if !v.values[level] && looksRandom(level) {
				v.random++
			}
			v.values[level], v.owners[ownerOf(i)], varieties[i] = true, true, v
		}
		for i, v := range varieties {
			if v != nil && v.isGreat() {
				levels[i][at], outlines[i][at] = "+", "+"
			}
		}
	}
	widened := make([]string, len(patterns))
	for i := range levels {
		widened[i] = strings.Join(levels[i], "/")
	}
	return widened
}

// outlineOf hides the levels with numbers, so that several of them can vary together.
func outlineOf(levels []string) []string {
	outline := slices.Clone(levels)
	for i, level := range levels {
		if hasDigit(level) {
			outline[i] = "+"
		}
	}
	return outline
}

func mayVary(level string, at int) bool {
	fixed := level == "+" || level == "#" || at == 0 && strings.HasPrefix(level, "$")
	return !fixed && (hasDigit(level) || !hasPlaceholder(level))
}
