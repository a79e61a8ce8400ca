package audit

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// SafeTopic returns what a record or a trace may show of a topic. If the topic's length field is
// too large, the topic runs on into the payload. So of one that does not look like a topic, only the
// leading levels that are plain words are shown.
func SafeTopic(topic []byte) string {
	const enough = 2 * maxText // the audit log clips it, and marks that
	if looksLikeTopic(topic) {
		return string(topic[:min(len(topic), enough)])
	}
	words := topic[:bytes.IndexFunc(topic, func(r rune) bool { return !inPlainLevels(r) })]
	return string(words[:min(bytes.LastIndexByte(words, '/')+1, enough)]) + "…"
}

// looksLikeTopic lets a wildcard pass that is a whole level, as the client has then mistaken a filter for a topic.
func looksLikeTopic(topic []byte) bool {
	for level := range bytes.SplitSeq(topic, []byte("/")) {
		if len(level) > 1 && bytes.ContainsAny(level, "+#") {
			return false
		}
	}
	return utf8.Valid(topic) && !bytes.ContainsFunc(topic, func(r rune) bool { return !unicode.IsGraphic(r) || r == '"' })
}

func inPlainLevels(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || bytes.ContainsRune([]byte("/-_.$"), r)
}
