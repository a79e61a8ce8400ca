package rules_test

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The reference reads the rules one by one, and decides covering by trying every
// topic of a small universe. It shares no code with the package.

// universe holds every topic of up to four levels. "z" and "$z" appear in no
// pattern, and stand for all other text.
var universe = func() [][]string {
	var all [][]string
	level := [][]string{{"a"}, {"b"}, {""}, {"z"}, {"$s"}, {"$z"}}
	for range 4 {
		var deeper [][]string
		for _, topic := range level {
			if strings.Join(topic, "/") != "" {
				all = append(all, topic)
			}
			for _, next := range []string{"a", "b", "", "z", "$s"} {
				deeper = append(deeper, append(slices.Clone(topic), next))
			}
		}
		level = deeper
	}
	return all
}()

func levelsMatch(filter, topic []string) bool {
	switch {
	case len(filter) > 0 && filter[0] == "#":
		return true
	case len(filter) == 0 || len(topic) == 0:
		return len(filter) == len(topic)
	}
	return (filter[0] == "+" || filter[0] == topic[0]) && levelsMatch(filter[1:], topic[1:])
}

func mqttMatch(filter, topic []string) bool {
	hidden := strings.HasPrefix(topic[0], "$") && (filter[0] == "+" || filter[0] == "#")
	return !hidden && levelsMatch(filter, topic)
}

var knownTopics = map[string][][]string{}

func topicsOf(filter string) [][]string {
	if knownTopics[filter] == nil {
		levels := strings.Split(filter, "/")
		knownTopics[filter] = slices.DeleteFunc(slices.Clone(universe), func(topic []string) bool { return !mqttMatch(levels, topic) })
	}
	return knownTopics[filter]
}

// fill puts the client's values into a pattern, unless they would widen it.
func fill(pattern string, c rules.Client, action rules.Action) ([]string, bool) {
	filled := pattern
	for name, value := range map[string]string{"{client_id}": c.ID, "{username}": c.Username, "{claim.a}": onlyClaim(c, "a")} {
		if !strings.Contains(pattern, name) {
			continue
		}
		if value == "" || strings.ContainsAny(value, "+#") || (action == rules.Allow && strings.Contains(value, "/")) {
			return nil, false
		}
		filled = strings.ReplaceAll(filled, name, value)
	}
	gainedDollar := strings.HasPrefix(filled, "$") && !strings.HasPrefix(pattern, "$")
	return strings.Split(filled, "/"), action == rules.Deny || !gainedDollar
}

func claim(c rules.Client, name string) []string {
	if c.Login == nil {
		return nil
	}
	return c.Login.Claims[name]
}

func onlyClaim(c rules.Client, name string) string {
	if values := claim(c, name); len(values) == 1 {
		return values[0]
	}
	return ""
}

func takesTopics(r rules.Rule, c rules.Client, topics [][]string) bool {
	match := mqttMatch
	if r.Action == rules.Deny {
		match = levelsMatch
	}
	return r.Topics == nil || slices.ContainsFunc(r.Topics, func(pattern string) bool {
		filter, ok := fill(pattern, c, r.Action)
		return ok && !slices.ContainsFunc(topics, func(topic []string) bool { return !match(filter, topic) })
	})
}

func nameIn(patterns []string, name string) bool {
	return patterns == nil || slices.ContainsFunc(patterns, func(pattern string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(name)
	})
}

func inGroup(g rules.Group, c rules.Client) bool {
	for name, patterns := range g.Claims {
		if !slices.ContainsFunc(claim(c, name), func(value string) bool { return nameIn(patterns, value) }) {
			return false
		}
	}
	user := nameIn(g.Usernames, c.Username)
	if c.Username == "" && g.Usernames != nil {
		user = slices.Contains(g.Usernames, "")
	}
	return user && nameIn(g.ClientIDs, c.ID) && nameIn(g.Listeners, c.Listener) &&
		(g.Versions == nil || slices.Contains(g.Versions, c.Version)) &&
		(g.Networks == nil || slices.ContainsFunc(g.Networks, func(p netip.Prefix) bool { return p.Contains(c.Addr.Unmap()) }))
}

func takesQoS(r rules.Rule, q packet.QoS) bool { return r.QoS == nil || slices.Contains(r.QoS, q) }

func takesMessage(r rules.Rule, c rules.Client, m rules.Message) bool {
	return takesQoS(r, m.QoS) && (r.Retain == nil || *r.Retain == m.Retain) &&
		len(m.Payload) >= r.MinPayloadSize && (r.MaxPayloadSize == nil || len(m.Payload) <= *r.MaxPayloadSize) &&
		takesTopics(r, c, [][]string{strings.Split(string(m.Topic), "/")})
}

type verdict struct {
	allowed bool
	rule    string
}

// reference is a policy with nothing in observe, as it applies to one client.
type reference struct {
	rules.Config
	client rules.Client
}

func (ref reference) first(op rules.Operation, matches func(rules.Rule) bool) verdict {
	for _, r := range ref.Rules {
		if r.On&op != 0 && inGroup(r.Clients, ref.client) && matches(r) {
			return verdict{r.Action == rules.Allow, r.Name}
		}
	}
	return verdict{!ref.DefaultDeny, rules.DefaultRule}
}

func (ref reference) connect() verdict {
	return ref.first(rules.Connect, func(rules.Rule) bool { return true })
}

func (ref reference) publish(m rules.Message) verdict {
	return ref.first(rules.Publish, func(r rules.Rule) bool { return takesMessage(r, ref.client, m) })
}

func (ref reference) subscribe(filter string, q packet.QoS) verdict {
	filter = strings.TrimPrefix(filter, "$share/g/")
	topics := topicsOf(filter)
	return ref.first(rules.Subscribe, func(r rules.Rule) bool {
		return takesQoS(r, q) && (r.Filters == nil || slices.Contains(r.Filters, filter)) && takesTopics(r, ref.client, topics)
	})
}

func (ref reference) receive(m rules.Message) verdict {
	fallback := verdict{!ref.DefaultDeny, rules.DefaultRule}
	for _, r := range ref.Rules {
		switch {
		case !inGroup(r.Clients, ref.client):
		case r.On&rules.Receive != 0:
			if takesMessage(r, ref.client, m) {
				return verdict{r.Action == rules.Allow, r.Name}
			}
		case r.On&rules.Subscribe != 0 && fallback.rule == rules.DefaultRule && reaches(r, ref.client, m):
			if r.Action == rules.Deny {
				return verdict{false, r.Name}
			}
			fallback = verdict{true, r.Name}
		}
	}
	return fallback
}

// reaches reports whether a rule on subscriptions bears on a delivery.
func reaches(r rules.Rule, c rules.Client, m rules.Message) bool {
	some, all := false, true
	for q := m.QoS; q <= 2; q++ {
		some, all = some || takesQoS(r, q), all && takesQoS(r, q)
	}
	return r.Filters == nil && (all || (some && r.Action == rules.Allow)) &&
		takesTopics(r, c, [][]string{strings.Split(string(m.Topic), "/")})
}
