package learn

import (
	"fmt"
	"slices"

	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/rules"
)

// maxListed is the most names that a rule lists in place of a pattern.
const maxListed = 50

// selector is the names that a rule matches clients by. Each list is sorted.
type selector struct{ ids, usernames, certs []string }

// selectorOf lists every name of the clients.
func selectorOf(clients []*Seen) (s selector) {
	for _, c := range clients {
		s.ids, s.usernames, s.certs = append(s.ids, c.ID), append(s.usernames, c.Username), append(s.certs, c.Cert)
	}
	return selector{distinct(s.ids), distinct(s.usernames), distinct(s.certs)}
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// general has patterns for the names of a fleet, and for ids that will not come again.
func (s selector) general() selector {
	never := func(string) bool { return false }
	return selector{shortened(generalise(s.ids, looksRandom)), generalise(s.usernames, never), generalise(s.certs, never)}
}

func generalise(names []string, isPassing func(name string) bool) (general []string) {
	byShape := map[string][]string{}
	for _, name := range names {
		shape := shapeOf(name)
		byShape[shape] = append(byShape[shape], name)
	}
	for shape, alike := range byShape {
		switch {
		case len(alike) >= fewestInFleet && shape == anyName:
			general = append(general, commonStart(alike))
		case len(alike) >= fewestInFleet, slices.ContainsFunc(alike, isPassing):
			general = append(general, shape)
		default:
			general = append(general, alike...)
		}
	}
	return pruned(general)
}

// shortened is for client ids alone. A long list of logins stays, as a pattern would let strangers in.
func shortened(ids []string) []string {
	if len(ids) > maxListed {
		return []string{commonStart(ids)}
	}
	return ids
}

// pruned leaves out the names that a pattern among them matches.
func pruned(names []string) []string {
	names = distinct(names)
	patterns := slices.DeleteFunc(slices.Clone(names), isExact)
	if len(patterns) > maxListed {
		return names
	}
	return slices.DeleteFunc(names, func(name string) bool { return isExact(name) && matchesAny(patterns, name) })
}

func matchesAny(patterns []string, name string) bool {
	text, _ := textOf(name)
	return glob.MatchAny(patterns, text)
}

func allExact(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !isExact(name) })
}

func (s selector) hasCert() bool     { return s.certs[0] != "" }
func (s selector) hasUsername() bool { return s.usernames[0] != "" }

func (s selector) matches(c *Seen) bool {
	return s.hasUsername() == (c.Username != "") && matchesAny(s.usernames, c.Username) && matchesAny(s.ids, c.ID) &&
		(!s.hasCert() || c.Cert != "" && matchesAny(s.certs, c.Cert))
}

func (s selector) group() rules.Group {
	g := rules.Group{Usernames: s.usernames}
	if !slices.Contains(s.ids, anyName) {
		g.ClientIDs = s.ids
	}
	if s.hasCert() {
		g.CertNames = s.certs
	}
	return g
}

// census counts the clients that a selector matches.
type census struct {
	all                  []*Seen
	byID, byName, byCert map[string][]*Seen
	counted              map[string]int
}

func newCensus(clients []*Seen) *census {
	c := &census{clients, map[string][]*Seen{}, map[string][]*Seen{}, map[string][]*Seen{}, map[string]int{}}
	for _, seen := range clients {
		c.byID[seen.ID] = append(c.byID[seen.ID], seen)
		c.byName[seen.Username] = append(c.byName[seen.Username], seen)
		c.byCert[seen.Cert] = append(c.byCert[seen.Cert], seen)
	}
	return c
}

func (c *census) count(s selector) int {
	key := fmt.Sprintf("%q", s)
	if n, known := c.counted[key]; known {
		return n
	}
	n := 0
	for _, seen := range c.candidates(s) {
		if s.matches(seen) {
			n++
		}
	}
	c.counted[key] = n
	return n
}

func (c *census) candidates(s selector) []*Seen {
	among := func(index map[string][]*Seen, names []string) (found []*Seen) {
		for _, name := range names {
			found = append(found, index[name]...)
		}
		return found
	}
	switch {
	case allExact(s.ids):
		return among(c.byID, s.ids)
	case s.hasCert() && allExact(s.certs):
		return among(c.byCert, s.certs)
	case allExact(s.usernames):
		return among(c.byName, s.usernames)
	}
	return c.all
}
