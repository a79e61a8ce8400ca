package subscription

import "bytes"

// Overlap reports whether some topic matches both filters. Neither may be shared.
func Overlap(a, b []byte) bool {
	if wildcardMeetsDollar(a, b) || wildcardMeetsDollar(b, a) {
		return false
	}
	for {
		levelA, restA, moreA := bytes.Cut(a, []byte("/"))
		levelB, restB, moreB := bytes.Cut(b, []byte("/"))
		switch {
		case string(levelA) == "#" || string(levelB) == "#":
			return true
		case string(levelA) != "+" && string(levelB) != "+" && !bytes.Equal(levelA, levelB):
			return false
		case !moreA || !moreB:
			return moreA == moreB || string(restA) == "#" || string(restB) == "#" // "a/#" matches "a" too
		}
		a, b = restA, restB
	}
}

// wildcardMeetsDollar follows MQTT-4.7.2-1.
func wildcardMeetsDollar(a, b []byte) bool {
	return bytes.IndexAny(a, "+#") == 0 && bytes.HasPrefix(b, []byte("$"))
}

// Covers reports whether every topic that matches inner matches outer too. Neither may be shared.
func Covers(outer, inner []byte) bool {
	if wildcardMeetsDollar(outer, inner) {
		return false
	}
	if string(outer) == "+/#" && string(inner) == "#" {
		return true // no topic is without a first level
	}
	for {
		levelOuter, restOuter, moreOuter := bytes.Cut(outer, []byte("/"))
		levelInner, restInner, moreInner := bytes.Cut(inner, []byte("/"))
		switch {
		case string(levelOuter) == "#":
			return true
		case string(levelInner) == "#" || string(levelOuter) != "+" && !bytes.Equal(levelOuter, levelInner):
			return false
		case !moreOuter || !moreInner:
			return moreOuter == moreInner || string(restOuter) == "#"
		}
		outer, inner = restOuter, restInner
	}
}

// WellFormed reports whether each wildcard fills a level, and # the last one (MQTT-4.7.1-2, MQTT-4.7.1-3).
func WellFormed(filter []byte) bool {
	levels := bytes.Split(filter, []byte("/"))
	for i, level := range levels {
		if bytes.ContainsAny(level, "+#") && string(level) != "+" && (string(level) != "#" || i < len(levels)-1) {
			return false
		}
	}
	return len(filter) > 0
}
