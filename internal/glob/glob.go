// Package glob matches names against patterns in which * stands for any run of
// characters, slashes included. \* is a star and \\ a backslash; everything else
// stands for itself.
package glob

import (
	"slices"
	"strings"
)

// Pattern is the pieces of literal text between a pattern's stars.
type Pattern []string

// Parse cannot fail: every text is a pattern.
func Parse(pattern string) Pattern {
	var (
		p     Pattern
		piece []byte
	)
	for i := 0; i < len(pattern); i++ {
		switch rest := pattern[i:]; {
		case strings.HasPrefix(rest, `\*`), strings.HasPrefix(rest, `\\`):
			i++
			piece = append(piece, pattern[i])
		case rest[0] == '*' && len(p) > 0 && len(piece) == 0:
			// A second star adds nothing, and would cost time in each match.
		case rest[0] == '*':
			p, piece = append(p, string(piece)), piece[:0]
		default:
			piece = append(piece, rest[0])
		}
	}
	return append(p, string(piece))
}

// Matches takes time linear in the name, as it never backtracks.
func (p Pattern) Matches(name string) bool {
	rest, ok := strings.CutPrefix(name, p[0])
	if !ok || len(p) == 1 {
		return ok && rest == ""
	}
	for _, piece := range p[1 : len(p)-1] {
		if _, rest, ok = strings.Cut(rest, piece); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p[len(p)-1])
}

// Match parses the pattern for one use.
func Match(pattern, name string) bool {
	if !strings.ContainsAny(pattern, `*\`) {
		return pattern == name
	}
	return Parse(pattern).Matches(name)
}

// MatchAny reports whether one of the patterns matches name.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, name) })
}
