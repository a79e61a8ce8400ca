package rules_test

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// TestMain seeds the properties. The command line, read later, can override it.
// They do not run in parallel, as a rapid generator cannot be shared.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func oneOf[T any](choices ...T) *rapid.Generator[T] { return rapid.SampledFrom(choices) }

// sometimes gives one or two values, or more often none.
func sometimes[T any](t *rapid.T, label string, g *rapid.Generator[T]) []T {
	if oneOf(true, true, true, false).Draw(t, "no "+label) {
		return nil
	}
	return rapid.SliceOfN(g, 1, 2).Draw(t, label)
}

func filterOf(levels ...string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		parts := rapid.SliceOfN(oneOf(levels...), 0, 3).Draw(t, "levels")
		if len(parts) < 3 && rapid.Bool().Draw(t, "hash") {
			parts = append(parts, "#")
		}
		return strings.Join(parts, "/")
	}).Filter(func(filter string) bool { return filter != "" })
}

var (
	anyFilter  = filterOf("a", "+", "b", "", "$s")
	anyPattern = filterOf("a", "+", "{client_id}", "b", "", "$s", "{username}", "{claim.a}")
	anyQoS     = oneOf[packet.QoS](0, 1, 2)
	plainNames = []string{"a", "b", "ab"}
	oddNames   = slices.Concat(plainNames, []string{"", "a/b", "+", "#", "$s"})
	claimNames = oneOf("a", "ab", "*")
	globs      = oneOf("a", "*", "a*", "b", "*b", "a*b", "")
)

func drawClient(t *rapid.T, names []string) rules.Client {
	return rules.Client{
		Login: &rules.Login{Claims: rapid.MapOfN(claimNames, rapid.SliceOfN(oneOf(names...), 1, 2), 0, 2).Draw(t, "claims")},
		ID:    oneOf(names...).Draw(t, "id"), Username: oneOf(names...).Draw(t, "user"),
		Listener: oneOf("a", "b").Draw(t, "listener"), Version: oneOf(packet.V311, packet.V5).Draw(t, "version"),
		Addr: netip.MustParseAddr(oneOf("10.0.0.1", "10.1.0.1", "::ffff:10.0.0.1", "2001:db8::1").Draw(t, "address")),
	}
}

func drawMessage(t *rapid.T) rules.Message {
	topic := rapid.Map(rapid.SliceOfN(oneOf("a", "b", "", "$s", "z"), 1, 3), func(levels []string) string { return strings.Join(levels, "/") })
	return rules.Message{
		Topic: []byte(topic.Filter(func(s string) bool { return s != "" }).Draw(t, "topic")),
		QoS:   anyQoS.Draw(t, "qos"), Retain: rapid.Bool().Draw(t, "retain"), Payload: make([]byte, rapid.IntRange(0, 3).Draw(t, "size")),
	}
}

func drawRule(t *rapid.T) rules.Rule {
	r := rules.Rule{
		Action: oneOf(rules.Allow, rules.Deny).Draw(t, "action"),
		On:     rules.Operation(rapid.IntRange(1, 15).Draw(t, "on")),
		Clients: rules.Group{
			ClientIDs: sometimes(t, "ids", globs), Usernames: sometimes(t, "users", globs),
			Listeners: sometimes(t, "listeners", oneOf("a", "b")),
			Versions:  sometimes(t, "versions", oneOf(packet.V311, packet.V5)),
			Networks:  sometimes(t, "networks", rapid.Map(oneOf("10.0.0.0/8", "10.0.0.0/16", "::/0"), netip.MustParsePrefix)),
		},
	}
	if oneOf(false, false, true).Draw(t, "on claims") {
		r.Clients.Claims = rapid.MapOfN(claimNames, rapid.SliceOfN(globs, 1, 2), 1, 2).Draw(t, "claims")
	}
	fits := func(ops rules.Operation) bool { return r.On&ops != 0 && (r.Action == rules.Allow || r.On&^ops == 0) }
	if r.Action == rules.Deny && r.On == rules.Subscribe {
		r.Filters = sometimes(t, "filters", anyFilter)
	}
	if fits(rules.Publish|rules.Subscribe|rules.Receive) && r.Filters == nil {
		r.Topics = rapid.SliceOfN(anyPattern, 1, 3).Draw(t, "topics")
		r.QoS = sometimes(t, "qos", anyQoS)
	}
	if fits(rules.Publish|rules.Receive) && rapid.Bool().Draw(t, "on the message") {
		r.Retain = oneOf(nil, new(true), new(false)).Draw(t, "retain")
		r.MinPayloadSize = oneOf(0, 1).Draw(t, "least")
		r.MaxPayloadSize = oneOf(nil, new(2)).Draw(t, "most")
	}
	return r
}

func drawConfig(t *rapid.T) rules.Config {
	c := rules.Config{Rules: rapid.SliceOfN(rapid.Custom(drawRule), 1, 12).Draw(t, "rules"), DefaultDeny: rapid.Bool().Draw(t, "deny")}
	for i := range c.Rules {
		c.Rules[i].Name = fmt.Sprint("r", i)
	}
	return c
}

// question is one of each operation.
type question struct {
	client  rules.Client
	message rules.Message
	filter  string
}

func drawQuestion(t *rapid.T, names []string) question {
	return question{drawClient(t, names), drawMessage(t), oneOf("", "$share/g/").Draw(t, "share") + anyFilter.Draw(t, "filter")}
}

func (q question) decisions(p *rules.Policy) [4]rules.Decision {
	b := p.For(q.client)
	return [...]rules.Decision{b.Connect(), b.Publish(q.message), b.Subscribe([]byte(q.filter), q.message.QoS), b.Receive(q.message)}
}

func (q question) verdicts(c rules.Config) [4]verdict {
	ref := reference{c, q.client}
	return [...]verdict{ref.connect(), ref.publish(q.message), ref.subscribe(q.filter, q.message.QoS), ref.receive(q.message)}
}

func TestDecisionsMatchTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawConfig(t)
		p := compile(t, c)
		for range 3 {
			q := drawQuestion(t, oddNames)
			want := q.verdicts(c)
			for op, d := range q.decisions(p) {
				if (verdict{d.Allowed, d.Rule}) != want[op] {
					t.Fatalf("%v: got %+v, want %+v", rules.Operation(1<<op), d, want[op])
				}
				if !d.Allowed && !p.Judges(1<<op) {
					t.Fatalf("%v was refused, but is said not to be judged", rules.Operation(1<<op))
				}
			}
		}
	})
}

func TestCoveringMatchesTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, user := anyPattern.Draw(t, "pattern"), oneOf(oddNames...).Draw(t, "user")
		c := policyOf(oneOf(allow, deny).Draw(t, "action")("r", rules.Subscribe, pattern))
		p := compile(t, c)
		agree := func(client rules.Client, filter string) {
			got, want := p.For(client).Subscribe([]byte(filter), 0), reference{c, client}.subscribe(filter, 0)
			if got.Rule != want.rule {
				t.Fatalf("%+v, %q: got %+v, want %+v", client, filter, got, want)
			}
		}
		for _, id := range oddNames {
			client := rules.Client{ID: id, Username: user}
			agree(client, anyFilter.Draw(t, "filter"))
			// Chance alone seldom finds the filter that a careless substitution would let through.
			careless := strings.NewReplacer("{client_id}", id, "{username}", user).Replace(pattern)
			if careless != "" && strings.Count(careless, "/") < 3 && !strings.Contains(careless, "#/") {
				agree(client, careless)
			}
		}
	})
}

// A rule in observe changes no decision, and is reported exactly when enforcing would.
func TestObserveOnlyReports(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		enforcing := drawConfig(t)
		observing, without := enforcing, rules.Config{DefaultDeny: enforcing.DefaultDeny}
		observing.Rules = slices.Clone(enforcing.Rules)
		observed := map[string]bool{}
		for i, r := range enforcing.Rules {
			if observed[r.Name] = rapid.Bool().Draw(t, "observe"); observed[r.Name] {
				observing.Rules[i].Observe = true
			} else {
				without.Rules = append(without.Rules, r)
			}
		}
		q := drawQuestion(t, oddNames)
		is, wouldBe := q.decisions(compile(t, without)), q.decisions(compile(t, enforcing))
		for op, d := range q.decisions(compile(t, observing)) {
			differs := is[op].Allowed != wouldBe[op].Allowed
			if d.Allowed != is[op].Allowed || d.Rule != is[op].Rule || differs != (d.Observed != "") || differs != observed[d.Observed] {
				t.Fatalf("%v: got %+v; without the rules %+v, enforced %+v", rules.Operation(1<<op), d, is[op], wouldBe[op])
			}
		}
		enforcing.Observe = true
		for op, d := range q.decisions(compile(t, enforcing)) {
			if !d.Allowed || (d.Observed == "") != wouldBe[op].Allowed || (d.Observed != "" && d.Observed != wouldBe[op].Rule) {
				t.Fatalf("%v, all in observe: got %+v, enforced %+v", rules.Operation(1<<op), d, wouldBe[op])
			}
		}
	})
}

// Warnings overlook that a deny rule also stretches over $ topics and odd names.
func TestARuleThatIsWarnedOfNeverDecides(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := compile(t, drawConfig(t))
		warnings := slices.DeleteFunc(p.Warnings(), func(w rules.Warning) bool { return w.Rule == rules.DefaultRule })
		for range 10 {
			q := drawQuestion(t, plainNames)
			if q.message.Topic[0] == '$' || strings.HasPrefix(strings.TrimPrefix(q.filter, "$share/g/"), "$") {
				continue
			}
			for op, d := range q.decisions(p) {
				if slices.ContainsFunc(warnings, func(w rules.Warning) bool { return w.Rule == d.Rule }) {
					t.Fatalf("%v: %+v, despite %v", rules.Operation(1<<op), d, warnings)
				}
			}
		}
	})
}
