package learn

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// The sentences of this file become comments, so they hold a stranger's text only as %q writes it.

func counted[N int | uint64](n N, one, many string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), one, many)
}

// population words how many clients there are. Of a crowd, only the connections are known.
func population(clients []*Seen) string {
	apart, inCrowds := 0, uint64(0)
	for _, c := range clients {
		if c.Tier == 0 {
			apart++
		} else {
			inCrowds += c.Connections
		}
	}
	if inCrowds == 0 {
		return counted(apart, "client", "clients")
	}
	return counted(apart, "client", "clients") + " and " + counted(inCrowds, "connection", "connections") + " of others"
}

func isCrowd(c *Seen) bool { return c.Tier > 0 }

func notesOn(summaries []Summary, clients []*Seen) []string {
	notes := []string{"These rules allow what was seen of " + population(clients) + "."}
	add := func(when bool, format, node string) {
		if when {
			notes = append(notes, fmt.Sprintf(format, node))
		}
	}
	for _, s := range summaries {
		add(!s.Since.IsZero(), "Node %q began to learn at "+s.Since.UTC().Format(time.RFC3339)+".", s.Node)
		add(!s.Learning, "NOTE: Learning is off on node %q, so its present traffic is missing.", s.Node)
		add(s.Learning && len(s.Clients) == 0, "NOTE: Node %q has seen no client.", s.Node)
		add(s.Damaged, "NOTE: Node %q found its file damaged, so some earlier traffic is missing.", s.Node)
		if s.Unsaved != "" {
			notes = append(notes, fmt.Sprintf("NOTE: Node %q cannot save its summary, so a restart would lose it: %q.", s.Node, s.Unsaved))
		}
		add(s.MissedFilters > 0, "LIMIT: Node %q missed "+counted(s.MissedFilters, "filter", "filters")+
			", as a client had too many waiting for a SUBACK, or used a packet id twice. The rules may refuse those.", s.Node)
	}
	if slices.ContainsFunc(clients, isCrowd) {
		notes = append(notes, "LIMIT: There were too many clients to keep apart, so the later ones were grouped by the pattern of their names. "+
			"All that they did is allowed, but to the whole group.")
	}
	if slices.ContainsFunc(clients, func(c *Seen) bool { return len(marked(Squeezed, c.Publish, c.Subscribe)) > 0 }) {
		notes = append(notes, "LIMIT: Some clients used too many topics to keep apart. All of those are allowed, but by wider patterns than were needed.")
	}
	if slices.ContainsFunc(clients, func(c *Seen) bool { return c.UncheckedName }) {
		notes = append(notes, "NOTE: mqttwall did not verify every user name. Unless the broker checks passwords, anyone can type one.")
	}
	return append(notes, `Review each RISK, put the rules behind your own, and observe them with default = "deny" before you enforce them.`)
}

func (g *grant) evidence(ops []operation) string {
	words := [operations][2]string{{"message or will", "messages or wills"}, {"subscription or delivery", "subscriptions or deliveries"}}
	var facts []string
	for _, op := range ops {
		var uses uint64
		for _, t := range g.topics[op] {
			uses += t.Uses
		}
		facts = append(facts, counted(uses, words[op][0], words[op][1]))
	}
	if len(ops) == 0 {
		facts = []string{"connections alone"}
	}
	text := fmt.Sprintf("Seen from %s: %s.", g.witnesses(), strings.Join(facts, ", and "))
	for _, op := range ops {
		if varied := marked(Varied, g.topics[op]); len(varied) > 0 {
			return text + " In " + some(varied) + ", a + stands for a level that kept changing."
		}
	}
	return text
}

func (g *grant) witnesses() string {
	switch first := g.members[0]; {
	case len(g.members) > 1 || isCrowd(first):
		return fmt.Sprintf("%s, such as %q", population(g.members), first.ID)
	case first.ID == anyName:
		return counted(first.Connections, "connection", "connections") + " without a fixed client id"
	default:
		return fmt.Sprintf("the client %q", first.ID)
	}
}

func marked(marks Marks, sets ...Topics) []string {
	return chosen(func(t Topic) bool { return t.Marks&marks != 0 }, sets...)
}

func chosen(choose func(Topic) bool, sets ...Topics) (patterns []string) {
	for _, t := range slices.Concat(sets...) {
		if choose(t) {
			patterns = append(patterns, t.Pattern)
		}
	}
	return distinct(patterns)
}

// some names the first of several patterns.
func some(patterns []string) string {
	switch {
	case patterns[0] == everyTopic:
		return "every topic"
	case len(patterns) == 1:
		return fmt.Sprintf("%q", patterns[0])
	}
	return fmt.Sprintf("%q and %s", patterns[0], counted(len(patterns)-1, "other", "others"))
}

// risks are those of the rule for ops. others is how many more of the clients that were seen it matches.
func (g *grant) risks(ops []operation, others int, everyone *census) (risks []string) {
	var of [operations]Topics
	for _, op := range ops {
		of[op] = g.topics[op]
	}
	flag := func(patterns []string, format string) {
		if len(patterns) > 0 {
			risks = append(risks, fmt.Sprintf(format, some(patterns)))
		}
	}
	allWild := func(t Topic) bool {
		return strings.Trim(t.Pattern, "+/#") == "" && (t.Pattern == everyTopic || strings.ContainsAny(t.Pattern, "+#"))
	}
	flag(chosen(allWild, of[subscribing]), "RISK: With %s, these clients can read the messages of all others.")
	flag(chosen(allWild, of[publishing]), "RISK: With %s, these clients can write to the topics of all others.")
	flag(chosen(func(t Topic) bool {
		return strings.HasPrefix(t.Pattern, "$SYS") || strings.HasPrefix(t.Pattern, "$CONTROL")
	}, of[:]...),
		"RISK: With %s, these clients reach the broker's own topics.")
	telling := g.tellingPlaceholders()
	shared := func(t Topic) bool {
		return len(g.members) > 1 && !slices.ContainsFunc(telling, func(placeholder string) bool { return strings.Contains(t.Pattern, placeholder) })
	}
	flag(chosen(func(t Topic) bool { return !allWild(t) && slices.Contains(g.intruding, t.Pattern) }, of[publishing]),
		"RISK: With %s, these clients can write to topics that other clients publish on.")
	flag(chosen(func(t Topic) bool { return shared(t) && t.Marks&Pooled != 0 }, of[:]...),
		"RISK: In %s, the clients had different values at a +, and no placeholder fits them. So each can use the topics of the others. "+
			"--per-client prints a rule for each instead.")
	flag(chosen(func(t Topic) bool { return shared(t) && t.Marks&(Varied|Pooled) == Varied }, of[:]...),
		"RISK: Nothing in %s tells the clients apart, so each can use the topics of the others.")
	flag(chosen(func(t Topic) bool { return g.namesAnother(t.Pattern, everyone) }, of[:]...),
		"RISK: %s names another client. If these clients should reach all of its kind, put a + there. If they should not reach it, take the topic out.")
	flag(marked(Unwritable, of[:]...), "RISK: A topic was too long or held text that a rule cannot spell out, so the rule has %s in its place.")
	flag(marked(Delivered, of[:]...),
		"RISK: For %s, only deliveries were seen. If the subscription is wider, it will be refused when the client next makes it.")
	flag(marked(Squeezed, of[:]...), "LIMIT: There were too many topics to keep apart, so with %s the rule allows more than was seen.")
	if slices.ContainsFunc(g.members, func(c *Seen) bool { return c.FreeID }) {
		flag(chosen(func(t Topic) bool { return strings.Contains(t.Pattern, idPlaceholder) }, of[:]...),
			"RISK: Nothing in mqttwall ties client ids to logins. Unless the broker does, a client can take another's id, and with it %s.")
	}
	return append(risks, g.risksOfClients(others)...)
}

func (g *grant) risksOfClients(others int) (risks []string) {
	s := g.clients
	add := func(when bool, risk string) {
		if when {
			risks = append(risks, risk)
		}
	}
	add(!s.hasUsername() && !s.hasCert(), "RISK: These clients showed no user name or certificate, so anyone can pose as one. Add listeners or networks if you can.")
	add(slices.Contains(s.usernames, anyName) && !s.hasCert(), "RISK: The user names have nothing in common, so this rule is for every user.")
	add(slices.Contains(s.certs, anyName), "RISK: The certificates' names have nothing in common, so this rule is for every certificate.")
	add(!g.hasOnlyOwnTopics() && slices.ContainsFunc(slices.Concat(s.usernames, s.certs), hasShortStem),
		"RISK: A pattern of logins here is so short that it may match others than were seen.")
	add(others > 0, "RISK: This rule also matches "+counted(others, "client", "clients")+" that did not need it.")
	add(allExact(s.ids) && slices.ContainsFunc(s.ids, looksRandom), "RISK: A client id here looks random. If it changes, the client will be refused.")
	add(slices.ContainsFunc(g.members, isCrowd), "LIMIT: Some of these clients were not kept apart, so the rule may be wider than it need be.")
	return risks
}

// hasShortStem holds for a pattern like s*, which matches support as well as s1.
func hasShortStem(name string) bool {
	const shortestStem = 4
	return name != anyName && !isExact(name) && len(name) <= shortestStem
}
