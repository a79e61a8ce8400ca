package rules_test

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/rules"
)

type failer interface {
	Helper()
	Fatal(args ...any)
}

func compile(t failer, c rules.Config) *rules.Policy {
	t.Helper()
	p, err := rules.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func allow(name string, on rules.Operation, topics ...string) rules.Rule {
	return rules.Rule{Name: name, Action: rules.Allow, On: on, Topics: topics}
}

func deny(name string, on rules.Operation, topics ...string) rules.Rule {
	return rules.Rule{Name: name, Action: rules.Deny, On: on, Topics: topics}
}

func only(g rules.Group, r rules.Rule) rules.Rule {
	r.Clients = g
	return r
}

func policyOf(list ...rules.Rule) rules.Config { return rules.Config{Rules: list} }

func on(topic string) rules.Message { return rules.Message{Topic: []byte(topic)} }

func TestPatterns(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		pattern, value, topic string
		allows, denies        bool
	}{
		{"d/{client_id}/#", "x", "d/x/t", true, true},
		{"d/{client_id}/#", "x", "d/xy/t", false, false},
		{"d/m-{username}.{cert_cn}", "x", "d/m-x.x", true, true},
		{"d/{client_id}/#", "+", "d/x/t", false, false},
		{"d/{client_id}", "#", "d/x/t", false, false},
		{"d/{cert_cn}/#", "", "d//t", false, false},
		{"d/m{username}", "", "d/m", false, false},
		{"d/{username}/#", "h.example/a/?v=1", "d/h.example/t", false, false},
		{"d/{client_id}/#", "victim/cmd", "d/victim/cmd/t", false, true},
		{"d/{client_id}", "{username}", "d/{username}", true, true},
		{"{client_id}/#", "$SYS", "$SYS/broker", false, true},
		{"#", "x", "$SYS/broker", false, true},
		{"+/broker", "x", "$SYS/broker", false, true},
		{"$SYS/#", "x", "$SYS/broker", true, true},
		{"a/#", "x", "a/$b", true, true},
	} {
		client := rules.Client{ID: c.value, Username: c.value, Cert: &rules.Certificate{CommonName: c.value}}
		matches := func(r rules.Rule) bool {
			return compile(t, policyOf(r)).For(client).Publish(on(c.topic)).Rule == r.Name
		}
		allows, denies := matches(allow("r", rules.Publish, c.pattern)), matches(deny("r", rules.Publish, c.pattern))
		if allows != c.allows || denies != c.denies {
			t.Errorf("%+v: allows %v, denies %v", c, allows, denies)
		}
	}
}

func TestGroups(t *testing.T) {
	t.Parallel()
	cert := &rules.Certificate{Subject: "CN=m1,O=Acme", CommonName: "m1", SANs: []string{"m1.acme.example"}}
	networks := func(s string) rules.Group { return rules.Group{Networks: []netip.Prefix{netip.MustParsePrefix(s)}} }
	for i, c := range []struct {
		group  rules.Group
		client rules.Client
		want   bool
	}{
		{rules.Group{CertNames: []string{"m1"}}, rules.Client{Cert: cert}, true},
		{rules.Group{CertNames: []string{"*.acme.example"}}, rules.Client{Cert: cert}, true},
		{rules.Group{CertNames: []string{"*"}}, rules.Client{ID: "m1"}, false},
		{rules.Group{CertSubjects: []string{"*,O=Acme"}}, rules.Client{Cert: cert}, true},
		{rules.Group{Upstreams: []string{"old"}}, rules.Client{Upstream: "new", ID: "old"}, false},
		{rules.Group{Usernames: []string{"*"}}, rules.Client{}, false},
		{rules.Group{Usernames: []string{""}}, rules.Client{}, true},
		{rules.Group{ClientIDs: []string{"*"}}, rules.Client{}, true},
		{rules.Group{ClientIDs: []string{`a\*`}}, rules.Client{ID: "ab"}, false},
		{rules.Group{ClientIDs: []string{`a\*\\*`}}, rules.Client{ID: `a*\b`}, true},
		{rules.Group{Usernames: []string{`CORP\ann`}}, rules.Client{Username: `CORP\ann`}, true},
		{rules.Group{ClientIDs: []string{"ab*ba"}}, rules.Client{ID: "aba"}, false},
		{networks("fe80::/10"), rules.Client{Addr: netip.MustParseAddr("fe80::1%eth0")}, true},
		{networks("::ffff:10.0.0.0/104"), rules.Client{Addr: netip.MustParseAddr("10.2.3.4")}, true},
		{networks("0.0.0.0/0"), rules.Client{}, false},
	} {
		p := compile(t, policyOf(only(c.group, deny("r", rules.Connect))))
		if got := !p.For(c.client).Connect().Allowed; got != c.want {
			t.Errorf("case %d, %+v: matched %v", i, c.group, got)
		}
	}
}

func TestAWiderFilterIsGrantedAndTheDeniedPartWithheld(t *testing.T) {
	t.Parallel()
	b := compile(t, policyOf(deny("admin", rules.Subscribe, "admin/#"))).For(rules.Client{})
	for filter, want := range map[string]bool{"#": true, "+/x": true, "admin": false, "admin/+": false, "$share/g/admin/#": false} {
		if got := b.Subscribe([]byte(filter), 0); got.Allowed != want {
			t.Errorf("subscribe %s: %+v", filter, got)
		}
	}
	for topic, want := range map[string]bool{"admin/x": false, "admin": false, "other": true} {
		if got := b.Receive(on(topic)); got.Allowed != want {
			t.Errorf("receive %s: %+v", topic, got)
		}
	}
}

func TestAnIllegalQoSSlipsPastNoRule(t *testing.T) {
	t.Parallel()
	b := compile(t, policyOf(deny("r", rules.Publish|rules.Subscribe, "a"))).For(rules.Client{})
	m := rules.Message{Topic: []byte("a"), QoS: 3}
	if b.Publish(m).Allowed || b.Receive(m).Allowed || b.Subscribe(m.Topic, 3).Allowed {
		t.Error("QoS 3 was allowed")
	}
}

func TestAPayloadThatPassesMeetsTheLaterRules(t *testing.T) {
	t.Parallel()
	form := deny("form", rules.Publish, "#")
	form.UnlessPayload = func(payload []byte) error {
		if len(payload) == 0 {
			return errors.New("it is empty")
		}
		return nil
	}
	b := compile(t, policyOf(form, deny("later", rules.Publish, "a"))).For(rules.Client{})
	if got, want := b.Publish(on("a")), (rules.Decision{Rule: "form", Reason: "it is empty"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := b.Publish(rules.Message{Topic: []byte("a"), Payload: []byte("x")}); got.Rule != "later" {
		t.Errorf("got %+v", got)
	}
}

func TestTopicLimits(t *testing.T) {
	t.Parallel()
	c := rules.Config{MaxTopicLength: 5, MaxTopicDepth: 2}
	enforcing := compile(t, c).For(rules.Client{})
	c.Observe = true
	observing := compile(t, c).For(rules.Client{})
	for topic, want := range map[string]bool{"ab/cd": true, "abcdef": false, "a/b/": false} {
		if enforcing.Publish(on(topic)).Allowed != want || enforcing.Subscribe([]byte("$share/g/"+topic), 0).Allowed != want {
			t.Errorf("%s: want allowed %v", topic, want)
		}
		if d := observing.Publish(on(topic)); !d.Allowed || (d.Observed == rules.TopicLimitRule) == want {
			t.Errorf("%s in observe: %+v", topic, d)
		}
	}
}

func TestEachSettingComesFromTheFirstRuleThatHasIt(t *testing.T) {
	t.Parallel()
	ids := func(pattern string) rules.Group { return rules.Group{ClientIDs: []string{pattern}} }
	p := compile(t, rules.Config{
		Limits: rules.Limits{MessagesPerSecond: 10, MaxSubscriptions: 5},
		Rules: []rules.Rule{
			{Name: "trial", Observe: true, Clients: ids("m*"), Hold: rules.Hold{Mode: rules.HoldNone}},
			{Name: "big", Clients: ids("m1"), Hold: rules.Hold{MaxMessages: 9}, Limits: rules.Limits{MessagesPerSecond: rules.Unlimited}},
			{Name: "meters", Clients: ids("m*"), Hold: rules.Hold{Mode: rules.HoldAll, MaxMessages: 1, Expiry: time.Hour}},
		},
	})
	meter, other := p.For(rules.Client{ID: "m1"}), p.For(rules.Client{ID: "x"})
	if got, want := meter.Hold(), (rules.Hold{Mode: rules.HoldAll, MaxMessages: 9, Expiry: time.Hour}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := meter.Limits(); got != (rules.Limits{MaxSubscriptions: 5}) {
		t.Errorf("the meter's limits are %+v", got)
	}
	if got := meter.ObservedSettings(); !slices.Equal(got, []string{"trial"}) {
		t.Errorf("observed %v", got)
	}
	if other.Hold() != (rules.Hold{}) || other.Limits().MessagesPerSecond != 10 || other.ObservedSettings() != nil {
		t.Errorf("another client got %+v and %+v", other.Hold(), other.Limits())
	}
}

func TestExceptions(t *testing.T) {
	t.Parallel()
	end := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	p := compile(t, rules.Config{Exceptions: []rules.Exception{
		{Name: "old", Checks: []string{"a"}, Clients: rules.Group{ClientIDs: []string{"old-*"}}, Repair: true, Until: end},
		{Name: "broker", Checks: []string{"a", "b"}, Clients: rules.Group{Upstreams: []string{"wolf"}}, FromBroker: true},
	}})
	for _, c := range []struct {
		id, check  string
		fromBroker bool
		now        time.Time
		want       string
	}{
		{"old-1", "a", false, end.Add(-time.Nanosecond), "old"},
		{"old-1", "a", false, end, ""},
		{"old-1", "b", false, end.Add(-time.Hour), ""},
		{"new-1", "a", false, end.Add(-time.Hour), ""},
		{"old-1", "a", true, end, "broker"},
	} {
		e, ok := p.For(rules.Client{ID: c.id, Upstream: "wolf"}).Exception(c.check, c.fromBroker, c.now)
		if e.Name != c.want || ok != (c.want != "") {
			t.Errorf("%+v: got %q", c, e.Name)
		}
	}
}

func TestOnlyWhatCanBeRefusedIsJudged(t *testing.T) {
	t.Parallel()
	observed := deny("observed", rules.Publish)
	observed.Observe = true
	p := compile(t, policyOf(observed, allow("open", rules.Connect), deny("admin", rules.Subscribe, "admin/#")))
	if p.Judges(rules.Connect|rules.Publish) || !p.Judges(rules.Subscribe) || !p.Judges(rules.Receive) {
		t.Error("want subscriptions and deliveries judged, and nothing else")
	}
}
