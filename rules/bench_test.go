package rules_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/mqttwall/mqttwall/rules"
)

// A mix makes the i-th of many similar rules. All of them allow device i to
// publish on its topic, and no other does.
type mix struct {
	name string
	rule func(i int) rules.Rule
}

func device(i int) rules.Client {
	return rules.Client{
		Listener: "field", ID: fmt.Sprintf("site-%05d-meter", i), Username: fmt.Sprintf("user-%05d", i),
		Addr: netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1}),
	}
}

func topicOf(i int) rules.Message { return on(fmt.Sprintf("plant/line-%05d/sensor/temperature", i)) }

var mixes = func() []mix {
	own := func(i int) rules.Rule { return allow("", rules.Publish, fmt.Sprintf("plant/line-%05d/#", i)) }
	shared := allow("", rules.Publish, "plant/+/sensor/#")
	all := []mix{
		{"per-topic", own},
		{"per-device", func(i int) rules.Rule { return only(rules.Group{ClientIDs: []string{device(i).ID}}, own(i)) }},
		{"per-device-one-topic", func(i int) rules.Rule { return only(rules.Group{ClientIDs: []string{device(i).ID}}, shared) }},
		{"per-user", func(i int) rules.Rule {
			return only(rules.Group{Listeners: []string{"field"}, ClientIDs: []string{"site-*"}, Usernames: []string{device(i).Username}}, shared)
		}},
		{"per-id-prefix", func(i int) rules.Rule {
			return only(rules.Group{ClientIDs: []string{fmt.Sprintf("site-%05d-*", i)}}, shared)
		}},
		{"per-network", func(i int) rules.Rule {
			return only(rules.Group{Networks: []netip.Prefix{netip.PrefixFrom(device(i).Addr, 24)}}, shared)
		}},
	}
	return append(all, mix{"all-kinds", func(i int) rules.Rule { return all[i%len(all)].rule(i) }})
}()

// policy has n rules: three that most operators would write, and the rest of the mix.
func (m mix) policy(t failer, n int) (p *rules.Policy, devices int) {
	c := rules.Config{DefaultDeny: true, Rules: []rules.Rule{
		deny("system", rules.Publish, "$SYS/#"), deny("config", rules.Publish, "plant/+/config/#"),
		allow("status", rules.Publish, "status/{client_id}"),
	}}
	for ; len(c.Rules) < n; devices++ {
		r := m.rule(devices)
		r.Name = fmt.Sprint(devices)
		c.Rules = append(c.Rules, r)
	}
	return compile(t, c), devices
}

func eachSize(b *testing.B, run func(b *testing.B, p *rules.Policy, devices int)) {
	for _, m := range mixes {
		for _, n := range []int{10, 10_000} {
			b.Run(fmt.Sprintf("%s/rules=%d", m.name, n), func(b *testing.B) {
				b.ReportAllocs()
				p, devices := m.policy(b, n)
				run(b, p, devices)
			})
		}
	}
}

// BenchmarkPublish has 1,000 clients take turns, spread evenly over the rules.
func BenchmarkPublish(b *testing.B) {
	eachSize(b, func(b *testing.B, p *rules.Policy, devices int) {
		const clients, stride = 1000, 7919
		var bindings [clients]*rules.Binding
		var messages [clients]rules.Message
		for i := range clients {
			d := i * stride % devices
			bindings[i], messages[i] = p.For(device(d)), topicOf(d)
		}
		for i := 0; b.Loop(); i++ {
			if !bindings[i%clients].Publish(messages[i%clients]).Allowed {
				b.Fatal("refused")
			}
		}
	})
}

func BenchmarkBind(b *testing.B) {
	eachSize(b, func(b *testing.B, p *rules.Policy, devices int) {
		client := device(devices - 1)
		for b.Loop() {
			p.For(client)
		}
	})
}

func TestDecisionsAllocateNothing(t *testing.T) {
	c := policyOf(deny("s", rules.Subscribe, "x/{username}/#"), only(rules.Group{ClientIDs: []string{"site-*"}}, allow("p", rules.Publish|rules.Receive, "plant/+/#")))
	c.ACL, c.MaxTopicDepth = parseACL(t, "pattern plant/#\npattern x/%c\n"), 8
	b, m := compile(t, c).For(device(1)), on("plant/a-level-that-is-longer-than-thirty-two-bytes/x")
	allocations := testing.AllocsPerRun(100, func() {
		if !b.Publish(m).Allowed || !b.Receive(m).Allowed || !b.Subscribe(m.Topic, 0).Allowed {
			t.Error("refused")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
