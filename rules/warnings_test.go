package rules_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestRulesThatCanNeverMatch(t *testing.T) {
	t.Parallel()
	const pub, sub = rules.Publish, rules.Subscribe
	ids := func(ids ...string) rules.Group { return rules.Group{ClientIDs: ids} }
	network := func(s string) rules.Group { return rules.Group{Networks: []netip.Prefix{netip.MustParsePrefix(s)}} }
	observed, qos0, firehose := allow("1", pub), allow("1", pub), deny("2", sub)
	observed.Observe, qos0.QoS, firehose.Filters = true, []packet.QoS{0}, []string{"#"}
	shared := deny("2", sub)
	shared.Filters = []string{"$share/g/a"}
	hold := func(name string, h rules.Hold) rules.Rule { return rules.Rule{Name: name, Hold: h} }

	for name, c := range map[string]struct {
		first, second rules.Rule
		warned        bool
	}{
		"wider topic":          {allow("1", pub, "a/#"), deny("2", pub, "a/b", "a/+/c"), true},
		"one topic left":       {allow("1", pub, "a/#"), deny("2", pub, "a/b", "b"), false},
		"one operation left":   {allow("1", pub, "a/#"), deny("2", pub|sub, "a/b"), false},
		"placeholder":          {deny("1", pub, "a/+"), allow("2", pub, "a/{client_id}"), true},
		"other placeholder":    {deny("1", pub, "a/{username}"), allow("2", pub, "a/{client_id}"), false},
		"dollar topics left":   {allow("1", pub, "#"), deny("2", pub, "#"), false},
		"dollar level left":    {allow("1", pub, "#"), deny("2", pub, "+/a"), false},
		"dollar level taken":   {deny("1", pub, "#"), deny("2", pub, "+/a"), true},
		"dollar value left":    {allow("1", pub, "#"), deny("2", pub, "{client_id}/a"), false},
		"deep value left":      {deny("1", pub, "a/+", "a/+/+"), deny("2", pub, "a/{client_id}"), false},
		"allow takes no slash": {allow("1", pub, "a/{client_id}"), deny("2", pub, "a/{client_id}"), false},
		"id without a slash":   {allow("1", pub, "a/+"), only(ids("m1"), deny("2", pub, "a/{client_id}")), true},
		"deep value taken":     {allow("1", pub, "a/#"), deny("2", pub, "a/{client_id}"), true},
		"same deny twice":      {deny("1", pub, "+/{client_id}"), deny("2", pub, "+/{client_id}"), true},
		"shared filter left":   {deny("1", sub, "+/g/a"), shared, false},
		"shared filter taken":  {allow("1", sub, "a"), shared, true},
		"wider glob":           {only(ids("m*"), allow("1", pub)), only(ids("m1", "m-*-x"), deny("2", pub)), true},
		"narrower glob":        {only(ids("m1*"), allow("1", pub)), only(ids("m*"), deny("2", pub)), false},
		"one id left":          {only(ids("m*"), allow("1", pub)), only(ids("m1", "n"), deny("2", pub)), false},
		"wider network":        {only(network("10.0.0.0/8"), allow("1", rules.Connect)), only(network("10.1.0.0/16"), deny("2", rules.Connect)), true},
		"narrower network":     {only(network("10.0.0.0/16"), allow("1", rules.Connect)), only(network("10.0.0.0/8"), deny("2", rules.Connect)), false},
		"in observe":           {observed, deny("2", pub), false},
		"other QoS left":       {qos0, deny("2", pub), false},
		"filter as written":    {allow("1", sub, "#"), firehose, true},
		"same setting":         {hold("1", rules.Hold{Mode: rules.HoldAll}), hold("2", rules.Hold{Mode: rules.HoldNone}), true},
		"other setting":        {hold("1", rules.Hold{Mode: rules.HoldAll}), hold("2", rules.Hold{MaxMessages: 1}), false},
	} {
		got := compile(t, policyOf(c.first, c.second)).Warnings()
		if warned := len(got) == 1 && got[0].Rule == "2"; warned != c.warned || len(got) > 1 {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	with := func(r rules.Rule, change func(*rules.Rule)) rules.Rule {
		change(&r)
		return r
	}
	for want, r := range map[string]rules.Rule{
		"has no name":               allow("", rules.Connect),
		"the name is taken":         allow(rules.DefaultRule, rules.Connect),
		"needs an action":           {Name: "r", On: rules.Publish},
		"what it is on":             allow("r", 0, "a"),
		"# must be the last":        allow("r", rules.Publish, "#/a"),
		"fill a whole level":        allow("r", rules.Publish, "a+"),
		"{clientid} is not one of":  allow("r", rules.Publish, "{clientid}"),
		"look through $share":       deny("r", rules.Subscribe, "$share/g/a"),
		"topics fits only publish,": deny("r", rules.Connect|rules.Publish, "a"),
		"client ids is empty":       only(rules.Group{ClientIDs: []string{}}, allow("r", rules.Connect)),
		"retain fits only":          with(allow("r", rules.Subscribe), func(r *rules.Rule) { r.Retain = new(true) }),
		"can only be denied":        with(allow("r", rules.Subscribe), func(r *rules.Rule) { r.Filters = []string{"#"} }),
		"above its greatest":        with(deny("r", rules.Publish), func(r *rules.Rule) { r.MinPayloadSize, r.MaxPayloadSize = 2, new(1) }),
	} {
		if _, err := rules.New(policyOf(r)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("want one mistake with %q, got: %v", want, err)
		}
	}
}
