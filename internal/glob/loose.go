package glob

import (
	"strings"
	"unicode"
)

// Search is a pattern as a person types it to look for something.
type Search struct{ pattern Pattern }

// Loose makes a search that matches any part of a text, whatever the letter
// case and the white space in either. An empty query matches every text.
func Loose(query string) Search {
	return Search{append(append(Pattern{""}, Parse(fold(query))...), "")}
}

// Matches takes time linear in the text.
func (s Search) Matches(text string) bool { return s.pattern.Matches(fold(text)) }

func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return -1
		}
		// Some letters have two lower cases, such as σ and ς.
		return unicode.ToLower(unicode.ToUpper(r))
	}, text)
}
