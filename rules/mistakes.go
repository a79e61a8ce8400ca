package rules

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// findings collects the mistakes of one rule or exception.
type findings []error

func (f *findings) add(when bool, format string, args ...any) {
	if when {
		*f = append(*f, fmt.Errorf(format, args...))
	}
}

var errNameTaken = errors.New("the name is taken")

func (c *Config) mistakes() []error {
	var all findings
	taken := map[string]bool{DefaultRule: true, ACLRule: true, TopicLimitRule: true}
	for i := range c.Rules {
		r := &c.Rules[i]
		all.add(r.Name == "", "rule %d has no name", i+1)
		all.add(r.Name != "" && taken[r.Name], "rule %q: %w", r.Name, errNameTaken)
		taken[r.Name] = true
		for _, err := range r.mistakes() {
			all = append(all, fmt.Errorf("rule %q: %w", r.Name, err))
		}
	}
	for i := range c.Exceptions {
		e := &c.Exceptions[i]
		all.add(len(e.Checks) == 0, "exception %q: it names no check", e.Name)
		for _, err := range e.Clients.mistakes() {
			all = append(all, fmt.Errorf("exception %q: %w", e.Name, err))
		}
	}
	return all
}

const emptyList = "the list of %s is empty; leave it out to match all"

func empty[T any](list []T) bool { return list != nil && len(list) == 0 }

func (g *Group) mistakes() findings {
	var f findings
	f.add(empty(g.Listeners), emptyList, "listeners")
	f.add(empty(g.Upstreams), emptyList, "upstreams")
	f.add(empty(g.Networks), emptyList, "networks")
	f.add(empty(g.ClientIDs), emptyList, "client ids")
	f.add(empty(g.Usernames), emptyList, "user names")
	f.add(empty(g.CertNames), emptyList, "certificate names")
	f.add(empty(g.CertSubjects), emptyList, "certificate subjects")
	f.add(empty(g.Versions), emptyList, "versions")
	f.add(g.Claims != nil && len(g.Claims) == 0, emptyList, "claims")
	for _, name := range slices.Sorted(maps.Keys(g.Claims)) {
		f.add(len(g.Claims[name]) == 0, emptyList, "values of the claim "+name)
	}
	f.add(slices.ContainsFunc(g.Networks, func(p netip.Prefix) bool { return !p.IsValid() }), "a network is not valid")
	return f
}

func (r *Rule) mistakes() findings {
	f := r.Clients.mistakes()
	decides := r.Action == Allow || r.Action == Deny
	f.add(!decides && (r.Action != 0 || r.On != 0 || !r.hasSettings()), "it needs an action: allow or deny")
	f.add(decides && r.On == 0, "it must say what it is on: connect, publish, subscribe or receive")
	f.add(!slices.Contains([]HoldMode{"", HoldPersistent, HoldAll, HoldNone}, r.Hold.Mode), "%q is not a way to hold sessions", r.Hold.Mode)
	f.add(r.OneOwner && r.Clients.Usernames == nil, "it must list the user names that count as one owner")
	f.add(r.Hold.MaxMessages < 0 || r.Hold.MaxBytes < 0 || r.Hold.MaxAge < 0 || r.Hold.Expiry < 0, "a session quota is negative")

	f.add(empty(r.Topics), emptyList, "topics")
	f.add(empty(r.Filters), emptyList, "filters")
	f.add(empty(r.QoS), emptyList, "QoS levels")
	f.add(slices.ContainsFunc(r.QoS, func(q packet.QoS) bool { return q > 2 }), "QoS must be 0, 1 or 2")
	f.add(r.MaxPayloadSize != nil && *r.MaxPayloadSize < r.MinPayloadSize, "its least payload size is above its greatest")
	f.add(r.Topics != nil && r.Filters != nil, "it has both topics and filters; make it two rules")
	f.add(r.Filters != nil && r.Action == Allow, "filters can only be denied; allow topics instead")
	f.add(r.UnlessPayloadWithin != nil && r.UnlessPayload == nil, "UnlessPayloadWithin needs UnlessPayload")
	f.add(r.UnlessPayload != nil && r.Action == Allow, "only a deny rule can demand a kind of payload")
	for _, topic := range r.Topics {
		err := checkPattern(topic)
		f.add(err != nil, "topic %q: %w", topic, err)
	}
	for _, filter := range r.Filters {
		err := checkFilter(filter)
		f.add(err != nil, "filter %q: %w", filter, err)
	}
	return append(f, r.misplacedConditions()...)
}

// misplacedConditions finds conditions that the rule's operations do not have.
func (r *Rule) misplacedConditions() findings {
	const messages = Publish | Receive
	var f findings
	for _, c := range []struct {
		name string
		set  bool
		ops  Operation
	}{
		{"topics", r.Topics != nil, messages | Subscribe},
		{"QoS", r.QoS != nil, messages | Subscribe},
		{"filters", r.Filters != nil, Subscribe},
		{"retain", r.Retain != nil, messages},
		{"the payload", r.testsPayload(), messages},
	} {
		unused, tooWide := r.On&c.ops == 0, r.Action == Deny && r.On&^c.ops != 0
		reportedAlready := r.On == 0 && r.Action != 0
		f.add(c.set && (unused || tooWide) && !reportedAlready, "a condition on %s fits only %s", c.name, c.ops)
	}
	return f
}

// String lists the operations in o, such as "publish, receive".
func (o Operation) String() string {
	var names []string
	for i, name := range []string{"connect", "publish", "subscribe", "receive"} {
		if o&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

var placeholderLike = regexp.MustCompile(`\{[A-Za-z_][A-Za-z_ -]*\}`)

var claimLike = regexp.MustCompile(`\{claims?[.:]`)

func checkPattern(pattern string) error {
	if strings.HasPrefix(pattern, "$share/") {
		return errors.New("rules look through $share/GROUP/, so leave it out")
	}
	for _, name := range placeholderLike.FindAllString(pattern, -1) {
		if !slices.Contains(rulePlaceholders[:], name) {
			return fmt.Errorf("%s is not one of %sNAME}", name, strings.Join(rulePlaceholders[:], ", "))
		}
	}
	for level := range strings.SplitSeq(pattern, "/") {
		if t := rulePlaceholders.parse(level); claimLike.MatchString(strings.Join(t.text, "")) {
			return errors.New("a claim is written {claim.NAME}, and its name cannot hold a slash")
		}
	}
	return checkFilter(pattern)
}
