package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Warning is something legal that is probably not what was meant.
type Warning struct {
	Rule    string // the rule's name, or DefaultRule
	Message string
}

// Warnings finds rules that can never match because earlier ones always do, and
// a default that lets no one in. It does not find a topic or a client that only
// several earlier rules cover between them.
func (p *Policy) Warnings() []Warning {
	var warnings []Warning
	connectable := !p.config.DefaultDeny
	for _, r := range p.rules {
		connectable = connectable || (r.Action == Allow && r.On&Connect != 0)
		if names := p.hiddenBy(r); len(names) > 0 {
			what := "match"
			if r.hasSettings() {
				what = "allow or deny"
			}
			warnings = append(warnings, Warning{r.Name, fmt.Sprintf("%q can never %s: %s always matches first", r.Name, what, strings.Join(names, " or "))})
		} else if earlier := p.settingsHiddenBy(r); earlier != nil {
			warnings = append(warnings, Warning{r.Name, fmt.Sprintf("%q can never set anything: %q always sets the same keys first", r.Name, earlier.Name)})
		}
	}
	if !connectable {
		warnings = append(warnings, Warning{DefaultRule, "no client can connect, as no rule allows connect"})
	}
	return warnings
}

// hiddenBy gives the quoted names of the rules that take all that r would match.
func (p *Policy) hiddenBy(r *rule) []string {
	var names []string
	for op := Connect; op <= Receive; op <<= 1 {
		if r.On&op == 0 {
			continue
		}
		for _, shelves := range p.rivals(r, op) {
			earlier := p.firstWider(r, shelves, func(e *rule) bool { return e.takesAllOf(r, op) })
			if earlier == nil {
				return nil
			}
			if name := fmt.Sprintf("%q", earlier.Name); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (p *Policy) settingsHiddenBy(r *rule) *rule {
	if r.Action != 0 || r.OneOwner {
		return nil
	}
	return p.firstWider(r, []rival{{shelf: &p.settings}}, func(e *rule) bool {
		first := settings{}.or(e)
		return first.or(r) == first
	})
}

// rival is a shelf whose rules cover one of a rule's topics.
type rival struct {
	shelf *shelf
	how   stretch
}

// unknownValues stand for any client's, each unlike the others.
var unknownValues = values{of: [variables]string{anything + "c", anything + "u", anything + "n", anything + "t"}}

// stretchedValues stand for those of r's clients that only a Deny rule matches:
// they begin with $, and span more levels than any pattern can spell out.
func (r *rule) stretchedValues() *values {
	v := unknownValues
	stretches := func(name string) bool { return strings.ContainsAny(name, "*/$") }
	for i, names := range [variables][]string{varClientID: r.Clients.ClientIDs, varUsername: r.Clients.Usernames} {
		if names == nil || slices.ContainsFunc(names, stretches) {
			v.of[i] = "$" + strings.Repeat(anything+"/", maxPatternDepth) + v.of[i]
		}
	}
	return &v
}

// question is a filter that a client with these values asks about.
type question struct {
	filter string
	values *values
}

// rivals gives, for each topic or filter of r, the shelves that cover it.
func (p *Policy) rivals(r *rule, op Operation) [][]rival {
	if op == Connect {
		return [][]rival{{{shelf: &p.connect}}}
	}
	x := map[Operation]*index{Publish: &p.publish, Subscribe: &p.subscribe, Receive: &p.receive}[op]
	var all [][]rival
	for _, q := range r.questions() {
		found := []rival{{shelf: &x.anyTopic}}
		_, inner, _ := packet.SplitShared([]byte(q.filter))
		x.topics.covering(inner, q.values, func(sh *shelf, how stretch) { found = append(found, rival{sh, how}) })
		if r.Filters != nil {
			found = append(found, rival{shelf: x.asWritten[q.filter]})
		}
		all = append(all, found)
	}
	return all
}

// questions lists filters that between them match what r does.
func (r *rule) questions() []question {
	const dollarLevel = "$" + anything
	if r.Topics == nil && r.Filters == nil {
		return []question{{"#", &unknownValues}, {dollarLevel + "/#", &unknownValues}}
	}
	var all []question
	for _, filter := range r.Filters {
		all = append(all, question{filter, &unknownValues})
	}
	for _, topic := range r.Topics {
		patterns, clients := []string{topic}, []*values{&unknownValues}
		if r.Action == Deny {
			clients = append(clients, r.stretchedValues())
			if topic == "#" {
				patterns = append(patterns, dollarLevel+"/#")
			} else if topic[0] == '+' {
				patterns = append(patterns, dollarLevel+topic[1:])
			}
		}
		for _, pattern := range patterns {
			for _, v := range clients {
				all = append(all, question{v.fill(pattern), v})
			}
		}
	}
	return all
}

func (v *values) fill(pattern string) string {
	t := rulePlaceholders.parse(pattern)
	for i, r := range t.vars {
		t.text[i] += v.get(r)
	}
	return strings.Join(t.text, "")
}

// firstWider finds an enforced rule before r that matches all of r's clients
// and that the caller accepts.
func (p *Policy) firstWider(r *rule, rivals []rival, accept func(*rule) bool) *rule {
	// Such a rule is filed under a term that any one client of r satisfies.
	sample := []term{everyone}
	for _, clause := range r.clients {
		sample = append(sample, p.vocabulary.implied[clause[0]]()...)
	}
	for _, rival := range rivals {
		for _, e := range rival.shelf.matching(sample) {
			inForce := !e.Observe || p.config.Observe
			if e.position < r.position && inForce && (rival.how == 0 || e.Action == Deny) &&
				accept(e) && p.vocabulary.includes(e.clients, r.clients) {
				return e
			}
		}
	}
	return nil
}

// includes reports whether wide matches every client that narrow does.
func (v *vocabulary) includes(wide, narrow selector) bool {
	for _, needed := range wide {
		escapes := func(t term) bool { return !intersects(needed, v.implied[t]()) }
		if !slices.ContainsFunc(narrow, func(clause []term) bool { return !slices.ContainsFunc(clause, escapes) }) {
			return false
		}
	}
	return true
}

// takesAllOf compares the conditions other than client and topic.
func (r *rule) takesAllOf(later *rule, op Operation) bool {
	switch {
	case op == Connect:
		return true
	case later.qos&^r.qos != 0:
		return false
	case op == Subscribe:
		// The later rule bears on deliveries too, and r must leave it none of those.
		sameReach := r.On&Receive == 0 && (r.Action == Allow || later.Action == Deny)
		return sameReach || (r.anyMessage && r.qos == everyQoS)
	}
	return r.UnlessPayload == nil &&
		(r.Retain == nil || (later.Retain != nil && *later.Retain == *r.Retain)) &&
		r.MinPayloadSize <= later.MinPayloadSize &&
		(r.MaxPayloadSize == nil || (later.MaxPayloadSize != nil && *later.MaxPayloadSize <= *r.MaxPayloadSize))
}
