// Package spelling suggests what a mistyped name was meant to be.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the valid word that word is likely a misspelling of, or "".
func Nearest(word string, valid []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, v := range valid {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(v)); d < bestDistance && d < len(v) {
			best, bestDistance = v, d
		}
	}
	return best
}
