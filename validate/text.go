package validate

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/validate/packet"
)

const wildcards = "+#"

// plainInTopic marks printable ASCII but for the wildcards.
var plainInTopic = func() (table [256]bool) {
	for b := ' '; b <= '~'; b++ {
		table[b] = b != '+' && b != '#'
	}
	return table
}()

// plainTopic is the quick test that nearly every topic passes.
func plainTopic(topic []byte) bool {
	for _, b := range topic {
		if !plainInTopic[b] {
			return false
		}
	}
	return true
}

// checkString judges a UTF-8 string at an offset, and reports whether it holds a NUL.
func (s *step) checkString(text []byte, offset int, field string) (hasNUL bool) {
	var broken, control bool // each is reported once, however long the string
	for i := 0; i < len(text); {
		if b := text[i]; b >= ' ' && b <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1 && !broken:
			broken = true
			s.flag(stringUTF8, offset+i, "The %s is not well-formed UTF-8.", field)
		case r == 0 && !hasNUL:
			hasNUL = true
			s.flag(stringNUL, offset+i, "The %s holds a NUL.", field)
		case r != 0 && !control && discouraged(r):
			control = true
			s.flag(stringControl, offset+i, "The %s holds %U, a control character or non-character.", field, r)
		}
		i += size
	}
	return hasNUL
}

func discouraged(r rune) bool {
	return unicode.IsControl(r) || r >= 0xfdd0 && r <= 0xfdef || r&0xfffe == 0xfffe
}

// checkName judges a string that access rules look at. Some brokers end one at a NUL.
func (s *step) checkName(name []byte, offset int, field string) {
	if s.checkString(name, offset, field) {
		s.f.Ambiguous = true
	}
}

// checkTopic judges a topic name. It returns the finding of a wildcard, whose
// statement depends on the field.
func (s *step) checkTopic(topic []byte, offset int, field string) finding {
	if len(topic) == 0 {
		s.flag(topicEmpty, offset-2, "The %s is empty.", field)
	}
	if plainTopic(topic) {
		return finding{}
	}
	s.checkName(topic, offset, field)
	i := bytes.IndexAny(topic, wildcards)
	if i < 0 {
		return finding{}
	}
	s.f.Ambiguous = true
	return s.flag(topicWildcard, offset+i, "The %s holds the wildcard %c.", field, topic[i])
}

// checkFilter judges a topic filter, and reports whether it is a 5.0 shared subscription.
func (s *step) checkFilter(filter []byte) bool {
	offset := s.at(filter)
	if len(filter) == 0 {
		s.flag(filterEmpty, offset-2, "")
	}
	s.checkName(filter, offset, "topic filter")
	group, rest, shared := packet.SplitShared(filter)
	if !shared || s.c.version != packet.V5 {
		s.checkWildcards(filter)
		return false
	}
	switch i := bytes.IndexAny(group, wildcards); {
	case len(group) == 0:
		s.flag(filterShare, s.at(group)-1, "The shared subscription has no name.").cite("", "4.8.2-1")
	case i >= 0:
		s.f.Ambiguous = true
		s.flag(filterShare, s.at(group)+i, "The name of the shared subscription holds a wildcard.")
	case len(rest) == 0:
		s.flag(filterShare, offset+len(filter)-1, "The shared subscription has no topic filter.")
	}
	s.checkWildcards(rest)
	return true
}

func (s *step) checkWildcards(filter []byte) {
	for i, b := range filter {
		if b != '#' && b != '+' {
			continue
		}
		startsLevel, last := i == 0 || filter[i-1] == '/', i == len(filter)-1
		if startsLevel && (last || b == '+' && filter[i+1] == '/') {
			continue
		}
		s.f.Ambiguous = true
		if b == '#' {
			s.flag(filterWildcard, s.at(filter)+i, "# must be a whole level of the filter, and the last.")
		} else {
			s.flag(filterWildcard, s.at(filter)+i, "+ must be a whole level of the filter.").cite("4.7.1-3", "4.7.1-2")
		}
		return
	}
}
