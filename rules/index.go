package rules

import (
	"cmp"
	"slices"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// rule is a compiled Rule. What every decision reads comes first, to share a cache line.
type rule struct {
	others     selector // the clauses that being found under a term does not prove
	position   int32
	qos        qosSet
	anyMessage bool // it has no condition on retain or the payload
	Rule

	clients selector
	filedBy []term
}

func newRule(r Rule, position int, v *vocabulary) *rule {
	return &rule{
		Rule: r, position: int32(position), clients: v.selector(r.Clients), qos: newQoSSet(r.QoS),
		anyMessage: r.Retain == nil && !r.testsPayload(),
	}
}

func (r *Rule) testsPayload() bool {
	return r.MinPayloadSize > 0 || r.MaxPayloadSize != nil || r.UnlessPayload != nil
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

// shelf holds rules by the terms that they are filed under, each term's in order.
// Most hold one rule, and a map would cost those several more cache misses.
type shelf struct {
	few  []filed
	many map[term][]filed // takes over from few
}

type filed struct {
	term term
	*rule
}

const fewRules = 4

func (s *shelf) add(r *rule) {
	for _, t := range r.filedBy {
		s.few = append(s.few, filed{t, r})
	}
	if s.many == nil && len(s.few) <= fewRules {
		return
	}
	if s.many == nil {
		s.many = map[term][]filed{}
	}
	for _, f := range s.few {
		s.many[f.term] = append(s.many[f.term], f)
	}
	s.few = nil
}

// near gives the rules filed under t, and maybe a few others.
func (s *shelf) near(t term) []filed {
	if s.many == nil {
		return s.few
	}
	return s.many[t]
}

// matching lists, in order, the rules whose client conditions terms satisfy.
func (s *shelf) matching(terms []term) []*rule {
	var found []*rule
	for _, t := range terms {
		for _, f := range s.near(t) {
			if f.clients.matches(terms) {
				found = append(found, f.rule)
			}
		}
	}
	slices.SortFunc(found, func(a, b *rule) int { return cmp.Compare(a.position, b.position) })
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
		for _, f := range sh.near(t) {
			if f.term != t {
				continue
			}
			if s.enforced.before(f.rule) {
				break
			}
			if (how != 0 && f.Action == Allow) || !f.others.matches(s.terms) {
				continue
			}
			if reason, ok := matches(f.rule); ok {
				s.note(hit{f.rule, reason})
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
