package learn

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/rules"
)

// Proposal is the rules that allow what some nodes have seen, and what their reviewer should know.
type Proposal struct {
	notes []string
	rules []proposed
}

type proposed struct {
	rules.Rule
	evidence string
	risks    []string
}

// Propose merges the summaries. With perClient, topics that differ from client to client and fit
// no placeholder get a rule for each client, and not one rule with a +.
func Propose(summaries []Summary, perClient bool) (*Proposal, error) {
	clients := mergeClients(summaries)
	everyone := newCensus(clients)
	var grants []*grant
	for _, f := range fleetsOf(clients) {
		grants = append(grants, f.grants(perClient)...)
	}
	for _, g := range grants {
		g.chooseClients(everyone)
	}
	grants = joinAlike(grants)
	// Those that only connect come last, where it shows whether they are needed.
	slices.SortStableFunc(grants, func(a, b *grant) int {
		return cmp.Or(min(len(b.allPatterns()), 1)-min(len(a.allPatterns()), 1), len(b.members)-len(a.members))
	})
	p := &Proposal{notes: notesOn(summaries, clients)}
	taken := map[string]int{}
	for _, g := range grants {
		g.spellOut()
	}
	findIntrusions(grants)
	for _, g := range grants {
		for _, r := range g.rules(everyone) {
			if taken[r.Name]++; taken[r.Name] > 1 {
				r.Name += fmt.Sprint("-", taken[r.Name])
			}
			p.rules = append(p.rules, r)
		}
	}
	return p, p.dropHidden()
}

// rules returns one rule for each operation, or one for both if their topics are the same.
func (g *grant) rules(everyone *census) (made []proposed) {
	others := everyone.count(g.clients) - len(g.members)
	add := func(suffix string, on rules.Operation, ops ...operation) {
		r := rules.Rule{Name: "learned-" + g.clients.label() + suffix, Action: rules.Allow, On: on, Clients: g.clients.group()}
		if len(made) == 0 {
			r.On |= rules.Connect
		}
		if len(ops) > 0 && g.topics[ops[0]][0].Pattern != everyTopic {
			r.Topics = distinct(g.topics[ops[0]].patterns())
		}
		made = append(made, proposed{r, g.evidence(ops), g.risks(ops, others, everyone)})
	}
	published, subscribed := distinct(g.topics[publishing].patterns()), distinct(g.topics[subscribing].patterns())
	switch {
	case len(published)+len(subscribed) == 0:
		add("-connect", 0)
	case slices.Equal(published, subscribed):
		add("-both", rules.Publish|rules.Subscribe, publishing, subscribing)
	default:
		if len(published) > 0 {
			add("-publish", rules.Publish, publishing)
		}
		if len(subscribed) > 0 {
			add("-subscribe", rules.Subscribe, subscribing)
		}
	}
	return made
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// label is a few plain characters that remind of the clients.
func (s selector) label() string {
	const maxLabel = 32
	for _, names := range [][]string{s.ids, s.certs, s.usernames} {
		label := notInLabel.ReplaceAllString(strings.ToLower(names[0]), "-")
		if label = strings.Trim(label[:min(len(label), maxLabel)], "-"); label != "" {
			return label
		}
	}
	return "clients"
}

// dropHidden leaves out the rules that earlier ones make needless, which mqttwall check would warn of.
func (p *Proposal) dropHidden() error {
	var config rules.Config
	for i := range p.rules {
		config.Rules = append(config.Rules, p.rules[i].Rule)
	}
	policy, err := rules.New(config)
	if err != nil {
		return fmt.Errorf("the summary is damaged, as it gives a rule with a mistake: %w", err)
	}
	hidden := map[string]bool{}
	for _, warning := range policy.Warnings() {
		hidden[warning.Rule] = true
	}
	p.rules = slices.DeleteFunc(p.rules, func(r proposed) bool { return hidden[r.Name] })
	return nil
}
