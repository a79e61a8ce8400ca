package rules

import (
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// rule is a compiled Rule.
type rule struct {
	Rule
	position int
	clients  selector
	filedBy  []term
	qos      qosSet
}

// qosSet has bit q set for each QoS q in it.
type qosSet uint8

const everyQoS qosSet = 0b111

func newQoSSet(levels []packet.QoS) qosSet {
	if levels == nil {
		return everyQoS
	}
	var s qosSet
	for _, q := range levels {
		s |= only(q)
	}
	return s
}

// only is the set of q alone. An illegal QoS, which observe lets through,
// counts as the highest, so that it slips past no rule.
func only(q packet.QoS) qosSet { return 1 << min(q, 2) }

// shelf holds rules by the terms that they are filed under, each list in order.
type shelf struct {
	common []*rule // under everyone
	byTerm map[term][]*rule
}

func (s *shelf) add(r *rule) {
	for _, t := range r.filedBy {
		if t == everyone {
			s.common = append(s.common, r)
			continue
		}
		if s.byTerm == nil {
			s.byTerm = map[term][]*rule{}
		}
		s.byTerm[t] = append(s.byTerm[t], r)
	}
}

func (s *shelf) under(t term) []*rule {
	if t == everyone {
		return s.common
	}
	return s.byTerm[t]
}

// matching lists, in order, the rules whose client conditions terms satisfy.
func (s *shelf) matching(terms []term) []*rule {
	var found []*rule
	for _, t := range terms {
		for _, r := range s.under(t) {
			if r.clients.matches(terms) {
				found = append(found, r)
			}
		}
	}
	slices.SortFunc(found, func(a, b *rule) int { return a.position - b.position })
	return slices.Compact(found)
}

// index holds the rules for one kind of question, by topic and then by client.
type index struct {
	used      bool
	anyTopic  shelf
	topics    node[shelf]
	asWritten map[string]*shelf
}

func (x *index) add(r *rule) {
	x.used = true
	if r.Topics == nil && r.Filters == nil {
		x.anyTopic.add(r)
	}
	for _, pattern := range r.Topics {
		x.topics.at(pattern, &rulePlaceholders).add(r)
	}
	for _, filter := range r.Filters {
		if x.asWritten == nil {
			x.asWritten = map[string]*shelf{}
		}
		if x.asWritten[filter] == nil {
			x.asWritten[filter] = new(shelf)
		}
		x.asWritten[filter].add(r)
	}
}

// hit is a rule that matched, if any did.
type hit struct {
	rule   *rule
	reason string
}

func (h hit) before(r *rule) bool { return h.rule != nil && h.rule.position <= r.position }

// search looks for the first rule that matches: among those that are enforced,
// and among all, as if none were in observe.
type search struct {
	terms         []term
	enforced, all hit
}

// condition says whether a rule whose client and topic match does match, and
// may give a reason.
type condition func(*rule) (reason string, matches bool)

func (s *search) scan(sh *shelf, how stretch, matches condition) {
	for _, t := range s.terms {
		for _, r := range sh.under(t) {
			if s.enforced.before(r) {
				break
			}
			if how != 0 && r.Action == Allow {
				continue
			}
			// A rule with one clause is on this list only because that is satisfied.
			if len(r.clients) > 1 && !r.clients.matches(s.terms) {
				continue
			}
			if reason, ok := matches(r); ok {
				s.note(hit{r, reason})
			}
		}
	}
}

func (s *search) note(h hit) {
	if !h.rule.Observe {
		s.enforced = h
	}
	if !s.all.before(h.rule) {
		s.all = h
	}
}

func (s *search) run(x *index, filter []byte, v *values, matches condition) {
	if !x.used {
		return
	}
	s.scan(&x.anyTopic, 0, matches)
	x.topics.covering(filter, v, func(sh *shelf, how stretch) { s.scan(sh, how, matches) })
}
