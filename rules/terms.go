package rules

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/glob"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A term is one distinct entry of any Group, such as the client id "meter-*".
// Binding a client finds the few terms that it satisfies. After that, client
// conditions are comparisons of small numbers, and rules are filed by term.
type term int32

// everyone is satisfied by all clients.
const everyone term = 0

// attribute is a textual property of a client.
type attribute uint8

const (
	byListener attribute = iota
	byUpstream
	byClientID
	byUsername
	byCertName
	byCertSubject
	byVersion
	byClaim
	attributes
)

// vocabulary numbers the terms of a policy.
type vocabulary struct {
	names       [attributes]nameTerms
	networks    map[netip.Prefix]term
	networkBits []int // the prefix lengths in use, ascending
	// implied finds, for each term, those that all its clients satisfy.
	implied []func() []term
}

// nameTerms holds the terms of one attribute.
type nameTerms struct {
	byPattern map[string]term
	exact     map[string][]term
	globs     map[string][]globTerm // by the text before the first star
	lengths   []int                 // of the keys of globs, ascending
}

type globTerm struct {
	glob glob.Pattern
	term term
}

func newVocabulary() *vocabulary {
	v := &vocabulary{networks: map[netip.Prefix]term{}}
	for a := range v.names {
		v.names[a] = nameTerms{byPattern: map[string]term{}, exact: map[string][]term{}, globs: map[string][]globTerm{}}
	}
	v.define(func() []term { return []term{everyone} })
	return v
}

func (v *vocabulary) define(implied func() []term) term {
	v.implied = append(v.implied, implied)
	return term(len(v.implied) - 1)
}

func (v *vocabulary) name(a attribute, pattern string) term {
	n := &v.names[a]
	if t, ok := n.byPattern[pattern]; ok {
		return t
	}
	g := glob.Parse(pattern)
	t := v.define(func() []term { return v.appendNames(nil, a, example(g)) })
	n.byPattern[pattern] = t
	if len(g) == 1 {
		n.exact[g[0]] = append(n.exact[g[0]], t)
	} else {
		n.globs[g[0]] = append(n.globs[g[0]], globTerm{g, t})
		n.lengths = insertOnce(n.lengths, len(g[0]))
	}
	return t
}

// anything stands for unknown text. No MQTT string holds it (MQTT-1.5.4-2), so
// only a wildcard can match it.
const anything = "\x00"

// example is a name that another pattern matches only if it matches all that g does.
func example(g glob.Pattern) string { return strings.Join(g, anything) }

func (v *vocabulary) network(p netip.Prefix) term {
	const mappedBits = 96
	if p.Addr().Is4In6() && p.Bits() >= mappedBits {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-mappedBits)
	}
	p = p.Masked()
	t, ok := v.networks[p]
	if !ok {
		t = v.define(func() []term { return v.appendNetworks(nil, p.Addr(), p.Bits()) })
		v.networks[p] = t
		v.networkBits = insertOnce(v.networkBits, p.Bits())
	}
	return t
}

func insertOnce(sorted []int, n int) []int {
	if i, found := slices.BinarySearch(sorted, n); !found {
		return slices.Insert(sorted, i, n)
	}
	return sorted
}

func (v *vocabulary) appendNames(dst []term, a attribute, name string) []term {
	n := &v.names[a]
	dst = append(dst, n.exact[name]...)
	if name == "" && a == byUsername {
		return dst // "*" means any user, and a client without a name is none
	}
	for _, length := range n.lengths {
		if length > len(name) {
			break
		}
		for _, g := range n.globs[name[:length]] {
			if g.glob.Matches(name) {
				dst = append(dst, g.term)
			}
		}
	}
	return dst
}

// appendNetworks adds the networks of at most maxBits that hold addr.
func (v *vocabulary) appendNetworks(dst []term, addr netip.Addr, maxBits int) []term {
	for _, bits := range v.networkBits {
		if bits > maxBits {
			break
		}
		if p, err := addr.Prefix(bits); err == nil {
			if t, ok := v.networks[p]; ok {
				dst = append(dst, t)
			}
		}
	}
	return dst
}

// satisfiedBy lists the terms that c satisfies, everyone among them.
func (v *vocabulary) satisfiedBy(c Client) []term {
	terms := append(make([]term, 0, 16), everyone)
	terms = v.appendNames(terms, byListener, c.Listener)
	terms = v.appendNames(terms, byUpstream, c.Upstream)
	terms = v.appendNames(terms, byClientID, c.ID)
	terms = v.appendNames(terms, byUsername, c.Username)
	terms = v.appendNames(terms, byVersion, versionName(c.Version))
	if addr := c.Addr.Unmap(); addr.IsValid() {
		terms = v.appendNetworks(terms, addr, addr.BitLen())
	}
	if c.Cert != nil {
		terms = v.appendNames(terms, byCertSubject, c.Cert.Subject)
		terms = v.appendNames(terms, byCertName, c.Cert.CommonName)
		for _, san := range c.Cert.SANs {
			terms = v.appendNames(terms, byCertName, san)
		}
	}
	for name, values := range c.claims() {
		for _, value := range values {
			terms = v.appendNames(terms, byClaim, claimPrefix(name)+value)
		}
	}
	slices.Sort(terms)
	return slices.Clone(slices.Compact(terms))
}

// claimPrefix has no star or backslash, and is the start of no other claim's.
func claimPrefix(name string) string { return fmt.Sprintf("%x=", name) }

func versionName(v packet.Version) string { return strconv.Itoa(int(v)) }

// selector is a compiled Group. A client must satisfy a term of each clause,
// and each clause is sorted.
type selector [][]term

func (v *vocabulary) selector(g Group) selector {
	lists := [attributes][]string{
		byListener: g.Listeners, byUpstream: g.Upstreams, byClientID: g.ClientIDs,
		byUsername: g.Usernames, byCertName: g.CertNames, byCertSubject: g.CertSubjects,
	}
	for _, version := range g.Versions {
		lists[byVersion] = append(lists[byVersion], versionName(version))
	}
	var s selector
	for a := range attributes {
		s = appendClause(s, lists[a], func(pattern string) term { return v.name(a, pattern) })
	}
	for _, name := range slices.Sorted(maps.Keys(g.Claims)) {
		s = appendClause(s, g.Claims[name], func(pattern string) term { return v.name(byClaim, claimPrefix(name)+pattern) })
	}
	return appendClause(s, g.Networks, v.network)
}

func appendClause[T any](s selector, entries []T, number func(T) term) selector {
	if len(entries) == 0 {
		return s
	}
	clause := make([]term, len(entries))
	for i, entry := range entries {
		clause[i] = number(entry)
	}
	slices.Sort(clause)
	return append(s, slices.Compact(clause))
}

func (s selector) matches(terms []term) bool {
	for _, clause := range s {
		if !intersects(clause, terms) {
			return false
		}
	}
	return true
}

func intersects(sorted, terms []term) bool {
	for _, t := range terms {
		if _, found := slices.BinarySearch(sorted, t); found {
			return true
		}
	}
	return false
}

// split picks the clause to file s under: the one whose terms the fewest other
// selectors use, which keeps the lists that a decision reads short.
func (s selector) split(uses []int) (rarest []term, others selector) {
	if len(s) == 0 {
		return []term{everyone}, nil
	}
	crowd := func(clause []term) (most int) {
		for _, t := range clause {
			most = max(most, uses[t])
		}
		return most
	}
	sorted := slices.SortedStableFunc(slices.Values(s), func(a, b []term) int { return crowd(a) - crowd(b) })
	return sorted[0], sorted[1:]
}
