package learn

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/internal/glob"
)

// maxName is how many bytes of a client's name are kept.
const maxName = 128

const anyName = "*"

var escapeStars = strings.NewReplacer(`\`, `\\`, `*`, `\*`)

// nameOf returns the narrowest name that a config can hold and that matches text.
func nameOf(text string) string {
	name := escapeStars.Replace(text[:min(len(text), maxName)])
	if len(text) > maxName {
		name += anyName
	}
	return strings.Clone(strings.ReplaceAll(strings.ToValidUTF8(name, anyName), "\x00", anyName))
}

// textOf returns the one text that a name matches, unless it has a star.
func textOf(name string) (text string, exact bool) {
	if !strings.ContainsAny(name, `*\`) {
		return name, true
	}
	pieces := glob.Parse(name)
	// No name holds a NUL, so only a star of another name matches the stars of this one.
	return strings.Join(pieces, "\x00"), len(pieces) == 1
}

func isExact(name string) bool {
	_, exact := textOf(name)
	return exact
}

var (
	token        = regexp.MustCompile(`[0-9A-Za-z]+`)
	numberedWord = regexp.MustCompile(`^([A-Za-z]+)[0-9]+$`)
)

// shapeOf puts a star for what tells the members of a fleet apart: meter-17 becomes meter-*.
func shapeOf(name string) string {
	text, exact := textOf(name)
	if !exact {
		return name
	}
	var shape strings.Builder
	end, afterStar := 0, false
	for _, at := range token.FindAllStringIndex(text, -1) {
		gap, word := text[end:at[0]], text[at[0]:at[1]]
		stem, varies := stemOf(word, at[0] == 0)
		// The groups of a UUID or a MAC address share one star.
		if continues := afterStar && stem == "" && varies || afterStar && isHex(word); !continues {
			shape.WriteString(escapeStars.Replace(gap + stem))
			if afterStar = varies; varies {
				shape.WriteString(anyName)
			}
		}
		end = at[1]
	}
	return shape.String() + escapeStars.Replace(text[end:])
}

// stemOf returns the part of a word that the members of a fleet would share.
func stemOf(word string, first bool) (stem string, varies bool) {
	const shortestSerial = 6
	switch hex := isHex(word); {
	case hex && len(word) >= shortestSerial:
		return "", true
	case !hasDigit(word):
		return word, false
	case hex && !first:
		return "", true
	}
	if parts := numberedWord.FindStringSubmatch(word); parts != nil {
		return parts[1], true
	}
	return "", true
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }
func isHex(word string) bool    { return strings.Trim(word, "0123456789abcdefABCDEF") == "" }

// looksRandom reports whether text holds what seems to be a random number, a hash or a timestamp.
func looksRandom(text string) bool {
	const shortestHash, shortestTimestamp, fewestChanges = 8, 10, 3
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r >= utf8.RuneSelf || !isDigit(byte(r)) && !isLetter(byte(r)) }) {
		if len(word) < shortestHash {
			continue
		}
		changes := 0
		for i := 1; i < len(word); i++ {
			if isDigit(word[i]) != isDigit(word[i-1]) {
				changes++
			}
		}
		lastDigits := len(word) - len(strings.TrimRight(word, "0123456789"))
		if changes >= fewestChanges || changes > 0 && isHex(word) || lastDigits >= shortestTimestamp {
			return true
		}
	}
	return false
}

// commonStart returns the name that matches whatever begins as all of names do, up to any digit.
func commonStart(names []string) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i], _ = textOf(name)
	}
	first, last := slices.Min(texts), slices.Max(texts)
	n := 0
	for n < min(len(first), len(last)) && first[n] == last[n] && first[n] != 0 && !isDigit(first[n]) {
		n++
	}
	return escapeStars.Replace(strings.ToValidUTF8(first[:n], "")) + anyName
}
