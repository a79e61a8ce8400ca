package validate

import "github.com/mqttwall/mqttwall/validate/packet"

// maxAliasBytes bounds the topics kept for one sender. The protocol allows 4 GiB.
const maxAliasBytes = 1 << 20

// aliases holds one sender's topic aliases.
type aliases struct {
	byNumber map[uint16]alias
	bytes    int
}

type alias struct {
	topic    []byte // nil if there was no room for it
	withheld bool   // the receiver has not seen this definition
}

func (a *aliases) get(number uint16) (alias, bool) {
	if a == nil {
		return alias{}, false
	}
	entry, ok := a.byNumber[number]
	return entry, ok
}

func (a *aliases) hasRoom(number uint16, topic []byte) bool {
	old, _ := a.get(number)
	return a == nil || a.bytes-cap(old.topic)+len(topic) <= maxAliasBytes
}

func (s *step) checkAlias() {
	f, p := s.f, &s.f.Publish
	value, _ := p.Properties.Uint(packet.TopicAlias)
	f.alias = uint16(value)
	if limit := s.own.aliasMax; f.alias == 0 || f.alias > limit {
		s.flagAliasRange(limit)
	}
	if len(p.Topic) > 0 {
		if !s.own.aliases.hasRoom(f.alias, p.Topic) {
			s.flag(aliasMemory, s.propertyAt(packet.TopicAlias), "")
		}
		return
	}
	entry, known := s.own.aliases.get(f.alias)
	f.Topic, f.Readable = entry.topic, f.Readable && entry.topic != nil
	switch {
	case !known, entry.withheld && entry.topic == nil:
		s.flag(aliasUnknown, s.propertyAt(packet.TopicAlias), "Topic Alias %d stands for no topic.", f.alias)
	case entry.withheld:
		// The topic will be put back in, so it and the longer frame must pass.
		s.checkAliasedTopic(entry.topic)
		restored := *p
		restored.Topic = entry.topic
		s.checkReceiverSize(restored.Size(packet.V5))
	case !plainTopic(entry.topic):
		s.checkAliasedTopic(entry.topic)
	}
}

// checkAliasedTopic checks a topic that is not in the frame, and blames the alias.
func (s *step) checkAliasedTopic(topic []byte) {
	before := len(s.f.Violations)
	s.checkTopic(topic, 0, "aliased topic")
	for i := before; i < len(s.f.Violations); i++ {
		s.f.Violations[i].Offset = s.propertyAt(packet.TopicAlias)
	}
}

func (s *step) flagAliasRange(limit uint16) {
	n := s.flag(aliasRange, s.propertyAt(packet.TopicAlias),
		"Topic Alias %d is not allowed; aliases start at 1, and the receiver takes %d.", s.f.alias, limit)
	switch {
	case s.f.alias == 0:
		n.cite("", "3.3.2-8")
	case limit == 0:
		n.cite("", s.bySender("3.2.2-18", "3.1.2-27"))
	default:
		n.cite("", s.bySender("3.3.2-9", "3.3.2-11"))
	}
}

// restoreTopic names the topic again if the receiver missed the alias's
// definition, so that it never applies an older one.
func (s *step) restoreTopic() {
	f := s.f
	if entry, _ := s.own.aliases.get(f.alias); entry.withheld && entry.topic != nil && len(f.Publish.Topic) == 0 {
		f.Publish.Topic = entry.topic
		f.Bytes, f.Rewritten = f.Publish.Append(nil, packet.V5), true
	}
}

func (s *side) recordAlias(f *Frame) {
	topic := f.Publish.Topic
	if len(topic) == 0 {
		return
	}
	if s.aliases == nil {
		s.aliases = &aliases{byNumber: map[uint16]alias{}}
	}
	a := s.aliases
	old := a.byNumber[f.alias].topic
	var kept []byte
	switch {
	case len(topic) <= cap(old):
		kept = old[:len(topic)]
		copy(kept, topic)
	case a.hasRoom(f.alias, topic):
		kept = append(make([]byte, 0, len(topic)), topic...)
	}
	a.bytes += cap(kept) - cap(old)
	a.byNumber[f.alias] = alias{topic: kept}
}

// withhold marks that the receiver missed a definition.
func (a *aliases) withhold(number uint16) {
	if entry, ok := a.get(number); ok {
		entry.withheld = true
		a.byNumber[number] = entry
	}
}
