package packet

import "bytes"

var slash = []byte{'/'}

// MatchTopic reports whether a well-formed filter matches a topic name. A
// filter that starts with a wildcard matches no topic that starts with $
// (MQTT-4.7.2-1). Pass a shared subscription through [SplitShared] first.
func MatchTopic(filter, topic []byte) bool {
	if len(filter) > 0 && len(topic) > 0 && topic[0] == '$' && (filter[0] == '#' || filter[0] == '+') {
		return false
	}
	for {
		want, filterRest, filterGoesOn := bytes.Cut(filter, slash)
		if string(want) == "#" {
			return true
		}
		level, topicRest, topicGoesOn := bytes.Cut(topic, slash)
		if string(want) != "+" && !bytes.Equal(want, level) {
			return false
		}
		if !filterGoesOn || !topicGoesOn {
			// "a/#" matches its parent level "a" too.
			return filterGoesOn == topicGoesOn || string(filterRest) == "#"
		}
		filter, topic = filterRest, topicRest
	}
}

// SplitShared splits "$share/group/rest". Any other filter comes back whole as
// rest. In an ill-formed shared subscription, group or rest is empty.
func SplitShared(filter []byte) (group, rest []byte, shared bool) {
	rest, shared = bytes.CutPrefix(filter, []byte("$share/"))
	if !shared {
		return nil, filter, false
	}
	group, rest, _ = bytes.Cut(rest, slash)
	return group, rest, true
}
