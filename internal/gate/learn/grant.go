package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// grant is topics for a group of clients. One without any only lets them connect.
type grant struct {
	members []*Seen
	clients selector
	topics  [operations]Topics
	// intruding are its patterns for publishing that cover those of other grants.
	intruding []string
}

func (g *grant) allPatterns() []string {
	return slices.Concat(g.topics[publishing].patterns(), g.topics[subscribing].patterns())
}

func (g *grant) uses(placeholder string) bool {
	return slices.ContainsFunc(g.allPatterns(), func(pattern string) bool { return strings.Contains(pattern, placeholder) })
}

func (g *grant) hasOnlyOwnTopics() bool {
	return !slices.ContainsFunc(g.allPatterns(), func(pattern string) bool { return !hasPlaceholder(pattern) })
}

// chooseClients names the members by patterns, unless those would take in others and a list will do.
func (g *grant) chooseClients(everyone *census) {
	listed := selectorOf(g.members)
	g.clients = listed.general()
	others := everyone.count(g.clients) - len(g.members)
	if others <= 0 || g.hasOnlyOwnTopics() && others <= len(g.members) {
		return
	}
	if len(listed.ids) <= maxListed && !g.hasPassingIDs() {
		g.clients.ids = listed.ids
	}
	if len(listed.usernames) <= maxListed {
		g.clients.usernames = listed.usernames
	}
	if len(listed.certs) <= maxListed {
		g.clients.certs = listed.certs
	}
}

// hasPassingIDs reports whether the members seem to be one program that takes a new id for each connection.
func (g *grant) hasPassingIDs() bool {
	random := 0
	for _, c := range g.members {
		if c.Connections <= 1 && looksRandom(c.ID) {
			random++
		}
	}
	return random >= manyRandomValues && 2*random > len(g.members)
}

// joinAlike makes one grant of those with the same topics, unless one login could then pose as the client of another.
func joinAlike(grants []*grant) (joined []*grant) {
	byKey := map[string]*grant{}
	for _, g := range grants {
		key := fmt.Sprintf("%q %q %t %t", g.topics[publishing].patterns(), g.topics[subscribing].patterns(), g.clients.hasUsername(), g.clients.hasCert())
		if g.uses(idPlaceholder) {
			key += fmt.Sprintf("%q", g.clients.usernames)
		}
		if g.uses(idPlaceholder) || g.uses(userPlaceholder) {
			key += fmt.Sprintf("%q", g.clients.certs)
		}
		if first := byKey[key]; first != nil {
			first.absorb(g)
		} else {
			byKey[key], joined = g, append(joined, g)
		}
	}
	for _, g := range joined {
		g.clients = selector{pruned(g.clients.ids), pruned(g.clients.usernames), pruned(g.clients.certs)}
	}
	return joined
}

func (g *grant) absorb(other *grant) {
	g.members = append(g.members, other.members...)
	s := &g.clients
	s.ids, s.usernames, s.certs = append(s.ids, other.clients.ids...), append(s.usernames, other.clients.usernames...), append(s.certs, other.clients.certs...)
	for op := range operations {
		for i, t := range other.topics[op] {
			g.topics[op][i].Uses += t.Uses
			g.topics[op][i].Marks |= t.Marks
		}
	}
}

// spellOut replaces each placeholder that can have only one value.
func (g *grant) spellOut() {
	sole := func(names []string) string {
		if len(names) > 1 {
			return anyName
		}
		return names[0]
	}
	who := Who{sole(g.clients.ids), sole(g.clients.usernames), sole(g.clients.certs)}
	for op := range operations {
		var spelt Topics
		for _, t := range g.topics[op] {
			t.Pattern = who.spell(t.Pattern)
			spelt = spelt.with(t)
		}
		g.topics[op] = spelt
	}
}

// tellingPlaceholders returns those for which no two members have the same value.
func (g *grant) tellingPlaceholders() (telling []string) {
	listed := selectorOf(g.members)
	for placeholder, names := range map[string][]string{idPlaceholder: listed.ids, userPlaceholder: listed.usernames, certPlaceholder: listed.certs} {
		// One login may have come with many ids, if these are made up for each connection.
		if len(names) == len(g.members) || len(names) > 1 && g.hasPassingIDs() || slices.ContainsFunc(g.members, isCrowd) {
			telling = append(telling, placeholder)
		}
	}
	return telling
}

// findIntrusions sets intruding, in grants that have been spelt out.
func findIntrusions(grants []*grant) {
	users := map[string][]*grant{}
	for _, g := range grants {
		for _, pattern := range g.topics[publishing].patterns() {
			users[pattern] = append(users[pattern], g)
		}
	}
	patterns := slices.Collect(maps.Keys(users))
	for wide, intruders := range users {
		if !strings.ContainsAny(wide, "+#") || hasPlaceholder(wide) {
			continue
		}
		if slices.ContainsFunc(patterns, func(narrow string) bool { return narrow != wide && covers(wide, narrow) }) {
			for _, g := range intruders {
				g.intruding = append(g.intruding, wide)
			}
		}
	}
}

// namesAnother reports whether a level of a pattern is the id of a numbered client that is no member.
// Ids without a digit are too often plain words of a topic.
func (g *grant) namesAnother(pattern string, everyone *census) bool {
	for level := range strings.SplitSeq(pattern, "/") {
		if named := everyone.byID[level]; len(named) > 0 && hasDigit(level) && !slices.Contains(g.members, named[0]) {
			return true
		}
	}
	return false
}
